"""From paths, Maildirs and mboxes to messages, with their flags and the role of their folder."""

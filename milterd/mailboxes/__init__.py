"""From paths, Maildirs, mboxes and IMAP servers to messages, with their flags and their folder's role."""

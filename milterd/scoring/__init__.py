"""From a Delivery to an Outcome: the one path that every command and listener shares."""

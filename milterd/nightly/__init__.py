"""`personalize`: learns from the mail that mailboxes hold, and never writes to one."""

"""The LMDB store: hashes and counts, never message text."""

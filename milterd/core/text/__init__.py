"""Raw mail to what its reader sees, and from there to hashed terms."""

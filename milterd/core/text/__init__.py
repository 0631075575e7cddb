"""Raw mail to what its reader sees, and from there to hashed terms.

In patterns, `|(?!)` ends each possessive group whose last round can fail halfway. Python before 3.11.5,
as in Debian 12, would otherwise go on from where that round failed.
"""

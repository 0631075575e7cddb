"""Readers for the rarer formats. Each is imported by the first message that needs it, and none fails."""

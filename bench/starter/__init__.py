"""The mail that the starter model learns from, and how it is weighed. bench/build_starter.py is the command."""

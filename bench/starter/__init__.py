"""The mail that the starter model learns from. bench/build_starter.py is the command."""

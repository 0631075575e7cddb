"""The commands: one module each, with `add_arguments(parser)` and `run(arguments, settings)`."""

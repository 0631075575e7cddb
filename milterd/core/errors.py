"""The one exception that commands show to people."""


class MilterdError(Exception):
    """A failure whose message, one line long, names the cause and where possible the fix."""

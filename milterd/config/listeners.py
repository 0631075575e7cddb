"""The listeners' names and default addresses."""

MAIL_LISTENERS = ("milter", "lmtp", "spamd")
NAMES = (*MAIL_LISTENERS, "spamd-tell", "metrics")
DEFAULT_MILTER = "127.0.0.1:8895"
DEFAULT_METRICS = "127.0.0.1:9895"
DEFAULT_LMTP, DEFAULT_NEXT_HOP = "127.0.0.1:10025", "127.0.0.1:10026"
# As in the shipped socket units and snippets.
DEFAULT_ADDRESSES = {
    "milter": DEFAULT_MILTER,
    "lmtp": DEFAULT_LMTP,
    "spamd": "127.0.0.1:783",
    "spamd-tell": "unix:/run/milterd-tell/tell.sock",
    "metrics": DEFAULT_METRICS,
}


def field_of(name: str) -> str:
    """In the settings and the parsed arguments."""
    return name.replace("-", "_")

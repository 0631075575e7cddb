"""A spam filter that learns each recipient's mail without asking them to label it."""

__version__ = "0.6.0"

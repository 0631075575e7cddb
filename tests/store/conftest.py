from tests.mailboxes import site

__all__ = ["site"]

"""The default method: two opinion pools and a regression, with a cut that fits the mailbox.

It keeps the shape of Junejo and Karim's PSSF, and departs from it where docs/method.md says.
"""

from importlib import import_module

from milterd.core.models.default.scoring import explain, opinion, opinions
from milterd.core.text.terms import SCHEME, terms_of_each
from milterd.core.text.terms import terms_of as terms

__all__ = ["SCHEME", "explain", "opinion", "opinions", "terms", "terms_of_each"]

_MODULE_OF = {
    "fit_personal": "personal",
    "fit_site": "site",
    "fit_starter": "site",
    "recalibrated": "site",
    "flaw_in": "flaws",
}


def __getattr__(name: str) -> object:
    """Loads what scoring does not need at its first use (PEP 562), since start-up time counts for `check`."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

"""The default method: two opinion pools and a regression, with a cut that fits the mailbox.

It keeps the shape of Junejo and Karim's PSSF, and departs from it where docs/method.md says.
"""

from milterd.core.models.default.flaws import flaw_in
from milterd.core.models.default.personal import fit_personal
from milterd.core.models.default.scoring import explain, opinion, opinions
from milterd.core.models.default.site import fit_site, fit_starter, recalibrated
from milterd.core.text.terms import SCHEME, terms_of_each
from milterd.core.text.terms import terms_of as terms

__all__ = [
    "SCHEME",
    "explain",
    "fit_personal",
    "fit_site",
    "fit_starter",
    "flaw_in",
    "opinion",
    "opinions",
    "recalibrated",
    "terms",
    "terms_of_each",
]

"""The classifiers. Each is a module that has the shape of `Method`."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from milterd.core.arrays import Terms
from milterd.core.models.types import Lesson, Model, Opinion, TermWeight
from milterd.core.text.message import Message

METHODS = ("default", "dtwc", "pssf1", "pssf2", "ilm")
SITE_MINIMUM = 50  # labels of each class; with fewer, the starter model is the safer one


class Method(Protocol):
    """Fitting is a pure function of the lessons, oldest first, so that a rerun changes nothing."""

    SCHEME: str  # names the layout of `terms`; methods with one scheme can share a store

    def terms(self, message: Message) -> Terms:
        """All that the method needs of a message, and all that the store keeps of it."""

    def terms_of_each(self, messages: Sequence[Message]) -> list[Terms]:
        """The same for many messages, which can be quicker."""

    def fit_site(self, lessons: Sequence[Lesson], starter: Model | None) -> Model | None:
        """Learns labelled mail, on top of `starter` if the method can. None if there is too little."""

    def fit_personal(self, site: Model, lessons: Sequence[Lesson], max_bytes: int) -> Model | None:
        """Learns one mailbox, labelled or not. None if the site model should serve it alone."""

    def opinion(self, site: Model, personal: Model | None, terms: Terms) -> Opinion: ...

    def opinions(self, site: Model, personal: Model | None, messages: Sequence[Terms]) -> list[Opinion]:
        """The same for one or more messages."""

    def explain(self, site: Model, personal: Model | None, message: Message) -> list[TermWeight]:
        """Every term of the message that has a weight, in any order."""

    def flaw_in(self, model: Model, is_site: bool) -> str | None:
        """What would make scoring with a stored model go wrong. A missing part may raise instead."""


@cache
def method_named(name: str) -> Method:
    """Imports the method on first use, since start-up time counts for `check`."""
    return cast(Method, import_module(f"{__name__}.{METHODS[METHODS.index(name)]}"))

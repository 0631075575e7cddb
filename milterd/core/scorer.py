"""The models that score one mailbox's mail. Serving, vetting, reports and evaluation all score here."""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.arrays import Terms
from milterd.core.models import method_named
from milterd.core.models.types import Model, Opinion, TermWeight
from milterd.core.outcome import ModelName
from milterd.core.text.message import Message


class Scorer(NamedTuple):
    site: Model
    personal: Model | None = None

    @property
    def name(self) -> ModelName:
        return "personal" if self.personal else "starter" if self.site.rests_on_starter else "site"

    @property
    def version(self) -> str:
        return f"{self.site.version}+{self.personal.version}" if self.personal else self.site.version

    @property
    def may_reject(self) -> bool:
        """Whether enough labels stand behind it."""
        return not (self.site.rests_on_starter and (self.personal or self.site).rests_on_starter)

    def opinions(self, messages: Sequence[Terms]) -> list[Opinion]:
        method = method_named(self.site.method)
        if len(messages) == 1:
            return [method.opinion(self.site, self.personal, messages[0])]
        return method.opinions(self.site, self.personal, messages) if messages else []

    def explain(self, message: Message) -> list[TermWeight]:
        """The message's terms that have a weight, strongest first."""
        weights = method_named(self.site.method).explain(self.site, self.personal, message)
        return sorted(weights, key=lambda each: -abs(each.weight))

"""Fits a mailbox's model from its ledger, on top of the site's, and lists its correspondents."""

from functools import cached_property

import msgpack

from milterd.core import sharing, vetting
from milterd.core.ledger import Bound
from milterd.core.models import method_named
from milterd.core.models.types import Model
from milterd.core.scorer import Scorer
from milterd.core.senders.table import table_of
from milterd.learning.update import Update
from milterd.scoring.models import scorer_for, site_model
from milterd.store.database import SITE, Table
from milterd.store.records import pack_model
from milterd.store.state import read_status

HEADER_ROOM = 512  # of a stored model, beside the method's arrays
NO_METHOD = Model("none", {}, {})  # carries the correspondents of a mailbox that the site's model serves


class MailboxUpdate(Update):
    @cached_property
    def _site(self) -> Model:
        return site_model(self._transaction)

    @property
    def _bound(self) -> Bound:
        return Bound(self._settings.learning.ledger_messages)

    @property
    def _recipe(self) -> str:
        return f"{self._site.method} {self._settings.learning.overlay_bytes} {self._site.rests_on_starter:d}"

    @property
    def _basis(self) -> int:
        return read_status(self._transaction, SITE).fit.basis

    def _has_new_basis(self) -> bool:
        return bool(self._status.fit.recipe) and self._status.fit.basis != self._basis

    def _refit(self, compare: bool) -> str | None:
        site, method, wanted = self._site, method_named(self._site.method), self._settings.method
        lessons = list(self._lessons().values())
        fit = self._fit_of(lessons, self._basis)
        if method.SCHEME != method_named(wanted).SCHEME:
            return self._settle(None, fit, f"the method {wanted} needs a trained site model")
        limit = self._settings.learning.overlay_bytes
        model = method.fit_personal(site, lessons, max(limit - HEADER_ROOM, limit // 2)) if lessons else None
        senders = table_of(lessons)
        if model is None:
            return self._settle(
                pack_model(NO_METHOD._replace(senders=senders)) if senders else None, fit, None
            )
        record, held = pack_model(model._replace(senders=senders)), vetting.unsound(model)
        if (size := len(record) - len(senders)) > limit:
            held = f"it takes {size} bytes, and learning.overlay_bytes is {limit}"
        if compare and not held:
            old = scorer_for(self._transaction, self._owner.decode(errors="replace")).personal
            held = vetting.clearly_worse(Scorer(site, model).opinions, Scorer(site, old).opinions, lessons)
        return self._settle(record, fit, held)

    def _ledger_records(self) -> dict[Table, bytes | None]:
        labels = sharing.labels_to_share(self._ledger.entries)
        return super()._ledger_records() | {Table.SHARES: msgpack.packb(labels) if labels else None}

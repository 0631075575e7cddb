"""Decides the listeners and the config, from the host, the command line and any config that is there."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from milterd.config.listeners import DEFAULT_ADDRESSES, DEFAULT_NEXT_HOP, MAIL_LISTENERS, NAMES, field_of
from milterd.config.values import BadSettingError, checked_table, dotted
from milterd.core.errors import MilterdError
from milterd.core.settings import Mailboxes, Settings
from milterd.setup.config_file import Values, parsed, with_values
from milterd.setup.dovecot import folder_settings
from milterd.setup.places import CONFIG, CONFIG_DIRECTORY, SHIPPED
from milterd.setup.postfix import Attachment, check_room_for_filter, find_attachment
from milterd.setup.survey import Host, survey
from milterd.setup.trust import trust_values


class Plan(NamedTuple):
    host: Host
    postfix: Attachment | None
    config: str  # its text
    listeners: list[str]
    dropped: list[str]  # the mail listeners that the config had before
    moved: list[str]  # the listeners that are not at the shipped addresses
    store: str | None  # unless it is in the usual place
    mailboxes: Mailboxes


def make_plan(root: Path, attach: list[str] | None, template: str | None, store: str | None) -> Plan:
    """Of a config that exists, only the mail listeners change, and only if `attach` names them."""
    host, path = survey(root, template), root / CONFIG.relative_to("/")
    if path.exists():
        text = path.read_bytes().decode(errors="surrogateescape")
        before = parsed(text).get("listen", {})
    else:
        text, before = (
            with_values((SHIPPED / "conf/milterd.toml").read_text("utf-8"), _found(host, store)),
            {},
        )
        attach = attach or ["spamd" if host.mta == "exim" else "milter"]
    if attach:
        text = with_values(text, {"listen": _listening(attach, before)})
    document = parsed(text)
    listen = document.get("listen", {})
    listeners = [name for name in NAMES if listen.get(field_of(name))]
    if set(listeners).isdisjoint(MAIL_LISTENERS):  # as `serve` has it
        listeners = ["milter", *(listeners or ["metrics"])]
    moved = [
        name
        for name, usual in DEFAULT_ADDRESSES.items()
        if listen.get(field_of(name)) not in (None, False, usual)
    ]
    moved += ["lmtp"] if listen.get("next_hop") not in (None, False, DEFAULT_NEXT_HOP) else []
    postfix = find_attachment(root / "etc/postfix", before.get("milter"))
    if postfix and "lmtp" in listeners and "lmtp" not in moved:
        check_room_for_filter(postfix)
    had = [name for name in MAIL_LISTENERS if before.get(name)] or (["milter"] if path.exists() else [])
    store = os.path.join(CONFIG_DIRECTORY, document.get("store", Settings().store))
    dropped = [name for name in had if name not in listeners]
    unusual_store = None if store == Settings().store else store
    return Plan(host, postfix, text, listeners, dropped, moved, unusual_store, _mailboxes(document))


def _found(host: Host, store: str | None) -> Values:
    may_tell = host.dovecot and host.mail_group
    return {
        "": {"store": store and os.path.abspath(store)},
        "listen": {
            "metrics": DEFAULT_ADDRESSES["metrics"],
            "spamd_tell": DEFAULT_ADDRESSES["spamd-tell"] if may_tell else None,
            "tell_group": host.mail_group if may_tell else None,
        },
        "addresses": {
            "delimiters": host.delimiters,
            "default_domain": host.default_domain,
            "local_domains": host.local_domains or None,
            "alias_file": host.alias_file,
        },
        "trust": trust_values(host.trust),
        "mailboxes": {"template": host.template, **(folder_settings(host.dovecot) if host.dovecot else {})},
    }


def _listening(attach: list[str], before: dict[str, Any]) -> dict[str, object]:
    """The next hop stays when the filter goes, which serves until its last message has left."""
    values = {
        name: before.get(name) or DEFAULT_ADDRESSES[name] if name in attach else None
        for name in MAIL_LISTENERS
    }
    return {**values, "next_hop": before.get("next_hop") or (DEFAULT_NEXT_HOP if "lmtp" in attach else None)}


def _mailboxes(document: dict[str, Any]) -> Mailboxes:
    try:
        return Mailboxes(**checked_table(document.get("mailboxes", {}), Mailboxes, ("mailboxes",)))
    except BadSettingError as error:
        raise MilterdError(f"milterd.toml: {dotted(error.place)}: {error.problem}") from None

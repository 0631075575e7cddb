"""Finds the other programs that see a message before milterd does, from their files and the MTA's.

`etc` is /etc, or its stand-in. A program counts only if the MTA is set to use it.
"""

import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from milterd.admin.mail_host import postfix_overrides, postfix_settings

POSTFIX_NAMES = (
    *("smtpd_milters", "myhostname", "content_filter", "smtpd_proxy_filter", "smtpd_sender_restrictions"),
    *("smtpd_relay_restrictions", "smtpd_recipient_restrictions"),
)
SPAM_FILTERS = ("rspamd", ":11332", "spamass", "amavis", ":10024", "mimedefang")


class Mta(NamedTuple):
    name: str  # its host name, which is the checkers' usual id
    milters: list[str]  # in their order
    other_filters: str  # content filters and policy services


class Checker(NamedTuple):
    name: str
    authserv_id: str
    checks: tuple[str, ...]
    place: int  # among the milters; -1 before them all
    flaw: tuple[str, str] | None = None  # how a sender could get a pass from it, and the fix


def find_mta(postfix_directory: Path) -> Mta | None:
    if main := postfix_settings(postfix_directory, POSTFIX_NAMES):
        public = postfix_overrides(postfix_directory).get("smtp/inet/smtpd_milters", main["smtpd_milters"])
        entries = re.findall(r"\{[^}]*\}|[^\s,]+", public)
        milters = [re.split(r"[\s,]", entry.strip("{} "))[0] for entry in entries]
        return Mta(main["myhostname"].lower(), milters, " ".join(main[name] for name in POSTFIX_NAMES[2:]))
    if not (config := text_of(postfix_directory.parent / "mail/sendmail.cf")):
        return None
    sockets = dict(re.findall(r"(?m)^X([\w-]+), *S=([^\s,]+)", config))
    used = re.findall(r"[\w-]+", " ".join(re.findall(r"(?m)^O InputMailFilters=(.*)", config)))
    name = re.search(r"(?m)^Dj([\w.-]+)$", config)
    milters = [f"{each} {sockets[each]}" for each in used if each in sockets]
    return Mta((name[1] if name else socket.getfqdn()).lower(), milters, "")


def has_spam_filter(mta: Mta) -> bool:
    used = " ".join((*mta.milters, mta.other_filters)).lower()
    return any(sign in used for sign in SPAM_FILTERS) or "11332@" in used


def find_checkers(etc: Path, mta: Mta) -> list[Checker]:
    return [*_rspamd(etc, mta), *_opendkim(etc, mta), *_opendmarc(etc, mta), *_policyd_spf(etc, mta)]


def place_of(mta: Mta, name: str, address: str) -> int | None:
    """Of the milter that has this name, or this address in Postfix's or Sendmail's spelling."""
    port = re.search(r"(?:^|:)(\d+)(?:@|$)", address)
    # Postfix sees a socket from within its chroot, so only the file's name is the same.
    sign = rf":{port[1]}(@|$)" if port else rf"[/:]{re.escape(address.rpartition('/')[2])}$"
    is_it = (name in each.lower() or (address and re.search(sign, each)) for each in mta.milters)
    return next((place for place, found in enumerate(is_it) if found), None)


def text_of(path: Path) -> str:
    """Without comments. Empty if there is no such file."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return re.sub(r"(?m)(^|\s)#.*", "", path.read_text("utf-8-sig", "replace"))
    return ""


def _rspamd(etc: Path, mta: Mta) -> Iterator[Checker]:
    config = "".join(text_of(etc / f"rspamd/{each}.d/milter_headers.conf") for each in ("local", "override"))
    place = place_of(mta, "rspamd", "11332")
    if place is not None and re.search(r"\buse\s*=?\s*(\[[^\]]*)?[\"']authentication-results", config):
        yield Checker("rspamd", mta.name, ("spf", "dkim", "dmarc"), place)


def _opendkim(etc: Path, mta: Mta) -> Iterator[Checker]:
    config = _settings_in(etc, "opendkim")
    place = place_of(mta, "opendkim", config.get("socket", ""))
    if config and place is not None and "v" in config.get("mode", "sv"):
        flaw = None
        if _is_on(config, "keepauthresults") and not _is_on(config, "alwaysaddarheader"):
            flaw = "it keeps forged Authentication-Results", "remove KeepAuthResults from opendkim.conf"
        yield Checker("OpenDKIM", _id_in(config, mta), ("dkim",), place, flaw)


def _opendmarc(etc: Path, mta: Mta) -> Iterator[Checker]:
    config = _settings_in(etc, "opendmarc")
    place = place_of(mta, "opendmarc", config.get("socket", ""))
    if config and place is not None:
        flaw = None
        if not _is_on(config, "spfignoreresults"):
            flaw = (
                "it believes SPF results that the sender wrote",
                "set SPFIgnoreResults true and SPFSelfValidate true in opendmarc.conf",
            )
        elif not any(checker.place < place and not checker.flaw for checker in _opendkim(etc, mta)):
            flaw = "it believes DKIM results that the sender wrote", "run OpenDKIM before it"
        checks = ("spf", "dmarc") if _is_on(config, "spfselfvalidate") else ("dmarc",)
        yield Checker("OpenDMARC", _id_in(config, mta), checks, place, flaw)


def _policyd_spf(etc: Path, mta: Mta) -> Iterator[Checker]:
    text = text_of(etc / "postfix-policyd-spf-python/policyd-spf.conf")
    config = {name.lower(): value for name, value in re.findall(r"(?m)^\s*(\w+)\s*=\s*(\S+)", text)}
    if re.search(r"check_policy_service\W+\S*spf", mta.other_filters) and config.get("header_type") == "AR":
        named = config.get("authserv_id", "HOSTNAME")
        yield Checker("policyd-spf", _id_in({"authservid": named}, mta), ("spf",), -1)


def _settings_in(etc: Path, program: str) -> dict[str, str]:
    """Debian's service may take the socket from a file of its own."""
    text = text_of(etc / f"{program}.conf") or text_of(etc / f"{program}/{program}.conf")
    config = {name.lower(): value for name, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(\S+)", text)}
    if config and (default := re.search(r'(?m)^SOCKET="?([^\s"]+)', text_of(etc / "default" / program))):
        config.setdefault("socket", default[1])
    return config


def _id_in(config: Mapping[str, str], mta: Mta) -> str:
    named = config.get("authservid", mta.name)
    return (socket.gethostname() if named == "HOSTNAME" else named).lower()


def _is_on(config: Mapping[str, str], name: str) -> bool:
    return config.get(name, "no")[0] in "tTyY1"

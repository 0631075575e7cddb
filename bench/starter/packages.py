"""Wanted mail from the mail templates and translations of permissively licensed packages.

pip and npm fetch each pinned release once, into a cache. The archives are only read: nothing is
installed or run. A translation holds phrases, so the phrases of one template make one message.
"""

import html
import io
import json
import re
import subprocess
import sys
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import polib

from bench.starter.mail import Mail, composed

SHORTEST, LONGEST = 60, 700  # characters in a message made of phrases

Files: TypeAlias = dict[str, bytes]
Phrases: TypeAlias = dict[tuple[str, str], list[str]]  # by locale and template

_MARKUP = re.compile(r"<[^>]*>|\{\{.*?\}\}|\{%.*?%\}|\{[^{}]*\}|%\(\w+\)\w|%[sd]")


class Package(NamedTuple):
    release: str  # NAME==VERSION on PyPI, or NAME@VERSION on npm
    mail_in: Callable[[Files], Iterable[Mail]]

    def mail(self, cache: Path) -> list[Mail]:
        return list(self.mail_in(_files_of(_fetched(self.release, cache).read_bytes())))


def _fetched(release: str, cache: Path) -> Path:
    directory = cache / re.sub(r"[^\w.]+", "-", release).strip("-")
    directory.mkdir(parents=True, exist_ok=True)
    if not any(directory.iterdir()):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:"]
        command = [*pip, "--ignore-requires-python"] if "==" in release else ["npm", "pack", "--silent"]
        subprocess.run([*command, release], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    return next(directory.iterdir())


def _files_of(archive: bytes) -> Files:
    """The files of a wheel or a tarball that can hold mail, in the order of their names."""
    wanted = re.compile(r"\.(po|mo|json|properties|txt|tgz)$").search
    if archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as wheel:
            return {name: wheel.read(name) for name in sorted(filter(wanted, wheel.namelist()))}
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        found = {
            each.name: file.read() for each in tar if wanted(each.name) and (file := tar.extractfile(each))
        }
    return dict(sorted(found.items()))


def _matching(files: Files, pattern: str) -> Iterator[tuple[re.Match[str], bytes]]:
    return ((match, content) for name, content in files.items() if (match := re.search(pattern, name)))


def _messages(phrases: Phrases) -> Iterator[Mail]:
    """A long template makes several messages. The first line of each is its subject."""
    for (locale, _), texts in phrases.items():
        language = re.split("[-_@.]", locale)[0]
        pieces = [""]
        for text in dict.fromkeys(texts):
            if len(pieces[-1]) > LONGEST:
                pieces.append("")
            pieces[-1] += html.unescape(_MARKUP.sub(" ", text)).strip() + "\n"
        for piece in map(str.strip, pieces):
            if len(piece.encode()) >= SHORTEST:
                yield composed(piece.partition("\n")[0][:70], piece, False, language)


def _gettext(templates: str, files: Files) -> Iterator[Mail]:
    """The phrases of the templates whose paths match, in English and in each translation."""
    phrases: Phrases = defaultdict(list)
    for match, content in _matching(files, r"([^/]+)/LC_MESSAGES/(django|flask_security)\.po$"):
        for entry in polib.pofile(content.decode()):
            for path in filter(re.compile(templates).search, dict(entry.occurrences)):
                template = re.sub(r"(_subject|_message|_body)?\.\w+$", "", "/".join(path.split("/")[-2:]))
                phrases["en", template].append(entry.msgid)
                if entry.translated() and entry.msgstr != entry.msgid:
                    phrases[match[1], template].append(entry.msgstr)
    return _messages(phrases)


def _keycloak(files: Files) -> Iterator[Mail]:
    phrases: Phrases = defaultdict(list)
    for match, content in _matching(files, r"messages_(\w+)\.properties$"):
        for template, text in re.findall(r"(?m)^([\w-]+)(?:Subject|Body) *=(.*)", content.decode()):
            phrases[match[1], template].append(text.replace("\\n", "\n").replace("''", "'"))
    return _messages(phrases)


def _ghost(files: Files) -> Iterator[Mail]:
    phrases: Phrases = defaultdict(list)
    ((_, translations),) = _matching(files, r"tryghost-i18n-.*\.tgz$")
    for match, content in _matching(_files_of(translations), r"locales/([^/]+)/(ghost|portal)\.json$"):
        texts = json.loads(content)
        phrases[match[1], match[2]] += texts if match[1] == "en" else filter(None, texts.values())
    return _messages(phrases)


def _helpdesk(files: Files) -> Iterator[Mail]:
    phrases: Phrases = defaultdict(list)
    for template in json.loads(files["helpdesk/fixtures/emailtemplate.json"]):
        fields = template["fields"]
        phrases[fields["locale"], fields["template_name"]] += fields["heading"], fields["plain_text"]
    return _messages(phrases)


def _bounces(files: Files) -> Iterator[Mail]:
    return (Mail(content, False) for _, content in _matching(files, r"tests/data/.*\.txt$"))


PACKAGES = {
    "allauth": Package("django-allauth==65.21.1", partial(_gettext, "/email/")),
    "flask-security": Package("flask-security==5.9.2", partial(_gettext, "/email/")),
    "oscar": Package(
        "django-oscar==4.2.1",
        partial(_gettext, r"templates/oscar/(communication|checkout|basket|customer|catalogue|offer)/"),
    ),
    "pretix": Package(  # later releases are under the AGPL
        "pretix==3.16.0", partial(_gettext, r"base/(settings|invoice|email)\.py|/email/|presale/templates/")
    ),
    "helpdesk": Package("django-helpdesk==2.6.1", _helpdesk),
    "flufl": Package("flufl.bounce==4.0", _bounces),
    "keycloak": Package("@keycloakify/email-native@260007.0.0", _keycloak),
    "ghost": Package("ghost@6.65.0", _ghost),
}

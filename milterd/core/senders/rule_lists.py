"""Reads the rules in a file: a plain list, a table such as an address book's CSV, or SpamAssassin's."""

import csv
import re
from collections.abc import Callable, Iterator

from milterd.core.addresses import bare_address
from milterd.core.errors import MilterdError
from milterd.core.senders.rule_text import typed_pattern
from milterd.core.senders.rules import Action, Rule

Report = Callable[[int, str], None]  # the number of a line, and its flaw
Line = tuple[int, Action, list[str]]  # its number, and the senders on it

_NAMED = re.compile(r'(?:"[^"]*"\s*|[^<>,;]*)<([^<>\s@]+@[^<>\s]+)>')
_WORD = re.compile(r'[^\s,;"()\u201c\u201d]+')
_LIKE_A_DOMAIN = re.compile(r"\.\w")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_HEADINGS = (re.compile(r"(?i)mail|sender|from|domain"), re.compile(r"(?i)add?ress"))  # the best first
_ALLOWING = re.compile(r"(?:def_)?(?:welcome|white)list_(?:from|auth|from_spf)")
_BLOCKING = re.compile(r"(?:block|black)list_from")
_ABOUT_SENDERS = re.compile(r"\w*(?:welcome|white|block|black)list_(?:from|auth)\w*")
_SETTING = re.compile(r"\s*(?:endif|else|(?:[a-z][a-z0-9-]*|\w+_\w+)\s+[^\s,;].*)\s*")


def rules_in(text: str, scope: str, plain: Action | None, report: Report) -> list[Rule]:
    """The senders of a list or a table all get the action `plain`.

    Reports each line that is about senders and cannot be taken.
    """
    rules, lines = [], text.splitlines()
    found = _of_table(lines, plain, report) if plain and _is_table(lines) else _of_lines(lines, plain, report)
    for number, action, senders in found:
        for sender in senders:
            try:
                rules.append(Rule(scope, typed_pattern(sender), action))
            except MilterdError as error:
                report(number, str(error))
    return rules


def _is_heading(line: str) -> bool:
    return not re.search(r"[@#]|\.\w", line) and any(each.search(line) for each in _HEADINGS)


def _delimiter_in(headings: str) -> str:
    return max(",;\t", key=headings.count)


def _is_table(lines: list[str]) -> bool:
    first = lines[0] if lines else ""
    return _delimiter_in(first) in first and _is_heading(first) and not any(map(_ABOUT_SENDERS.match, lines))


def _of_table(lines: list[str], action: Action, report: Report) -> Iterator[Line]:
    """Only the columns that are headed as senders count."""
    rows = csv.reader(lines, delimiter=_delimiter_in(lines[0]), skipinitialspace=True)
    try:
        headings = next(rows)
        found = ([n for n, name in enumerate(headings) if each.search(name)] for each in _HEADINGS)
        columns: list[int] = next(filter(None, found), [])
        for row in (row for row in rows if row and not row[0].startswith("#")):
            senders, _ = _senders_in(_COMMENT.sub("", ",".join(row[n] for n in columns if n < len(row))))
            if not senders and "@" in "".join(row):
                report(rows.line_num, "its address is not in a column that is headed as senders")
            yield rows.line_num, action, senders
    except csv.Error as error:
        raise MilterdError(f"line {rows.line_num} of the table is not valid CSV: {error}") from None


def _of_lines(lines: list[str], plain: Action | None, report: Report) -> Iterator[Line]:
    for number, line in enumerate(lines, 1):
        if not (words := (line := _COMMENT.sub("", line)).replace(",", " ").split()):
            continue
        first = words[0].lower().replace("-", "_")
        if _ALLOWING.fullmatch(first):
            yield number, "allow", words[1:]
        elif _BLOCKING.fullmatch(first):
            yield number, "reject" if plain == "reject" else "block", words[1:]
        elif _ABOUT_SENDERS.fullmatch(first):
            report(number, f"{words[0]} has no equivalent")
        elif not plain:
            if not first.isidentifier():
                report(number, "a plain list needs 'milterd allow --import' or 'milterd block --import'")
                return
        elif _SETTING.fullmatch(line) and ("_" in first or not _NAMED.search(line)):
            if "@" in line and "_" not in first:
                report(number, f"'{words[0]}' may be a setting of SpamAssassin's: write Name <address>")
        elif number > 1 or not _is_heading(line):
            senders, doubtful = _senders_in(line)
            for word in doubtful:
                report(number, f"'{word}' may be a name: to take it as a domain, give it a line of its own")
            yield number, plain, senders


def _senders_in(text: str) -> tuple[list[str], list[str]]:
    """Without people's names. Second come the domains beside an address, which may be names too."""
    words = [bare_address(word) for word in _WORD.findall(_NAMED.sub(r" \1 ", text) if "<" in text else text)]
    addresses = [word for word in words if "@" in word]
    domains = [word for word in words if "@" not in word and _LIKE_A_DOMAIN.search(word)]
    return (addresses, domains) if addresses else (domains or words, [])

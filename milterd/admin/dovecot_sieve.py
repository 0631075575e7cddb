"""Writes `learn.sieve`, the rule of `mailboxes/roles.py` in Sieve (RFC 5228, 6785 and 8579).

Dovecot runs it for every message that a user moves or copies. It decides by itself which moves are
lessons, so that no other move waits for milterd. `python -m milterd.admin.dovecot_sieve` prints the
copy in conf/dovecot.
"""

import textwrap
from collections.abc import Iterator

from milterd.core.settings import Mailboxes
from milterd.mailboxes.roles import INBOX, SPECIAL_USE, Role, levels, names_of

MAX_DOTS = 6  # Sieve has no loops

START = """\
# Tells milterd of a move into Junk, and of a move from Junk into a folder of wanted mail.
# Written by 'milterd setup' from the [mailboxes] table of milterd.toml. Change the names there.
require ["copy", "environment", "imapsieve", "special-use", "variables",
  "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];
"""
END = """\
if environment :matches "imap.user" "*" { set "user" "${1}"; }
if allof (string "${to_role}" "junk", not string "${from_role}" "junk") {
  pipe :copy :try "milterd-tell" ["spam", "${user}"];
} elsif allof (string "${from_role}" "junk", string "${to_role}" "wanted") {
  pipe :copy :try "milterd-tell" ["ham", "${user}"];
}
"""


def learning_script(settings: Mailboxes) -> str:
    paragraphs = (
        _read_folder("from", "vnd.dovecot.mailbox-from"),
        _read_folder("to", "imap.mailbox"),
        _stop_unless_junk(settings),
        _set_role("from", Role.JUNK, settings),
        _set_role("to", Role.WANTED, settings),
    )
    return "\n".join([START, *("\n".join(lines) + "\n" for lines in paragraphs), END])


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _read_folder(side: str, item: str) -> Iterator[str]:
    yield f'if environment :matches "{item}" "*" {{ set "{side}" "${{1}}"; set "{side}_levels" "/${{1}}/"; }}'
    undot = f'if string :matches "${{{side}_levels}}" "*.*" {{ set "{side}_levels" "${{1}}/${{2}}"; }}'
    yield from [undot] * MAX_DOTS


def _stop_unless_junk(settings: Mailboxes) -> Iterator[str]:
    tests = [_has_flag("from", Role.JUNK), _has_flag("to", Role.JUNK)]
    tests += _has_name('["${from_levels}", "${to_levels}"]', Role.JUNK, settings)
    yield "# Each test of a flag opens the folder, so most moves should end here."
    yield f"if not anyof ({', '.join(tests)}) {{ stop; }}".replace(", string", ",\nstring")


def _set_role(side: str, lowest: Role, settings: Mailboxes) -> Iterator[str]:
    """Of the roles that go by name, leaves out those below `lowest`."""
    tests = [(f'string "${{{side}}}" "{INBOX}"', Role.WANTED)]
    tests += [(_has_flag(side, role), role) for role in SPECIAL_USE]
    for role in SPECIAL_USE:
        if role >= lowest:
            tests += [(test, role) for test in _has_name(f'"${{{side}_levels}}"', role, settings)]
    for number, (test, role) in enumerate(tests):
        yield f'{"elsif" if number else "if"} {test} {{ set "{side}_role" "{role.name.lower()}"; }}'


def _has_flag(side: str, role: Role) -> str:
    return f'specialuse_exists "${{{side}}}" {quoted(SPECIAL_USE[role])}'


def _has_name(source: str, role: Role, settings: Mailboxes) -> list[str]:
    """One test, or none if the role has no names: Sieve has no empty list."""
    names = names_of(role, settings)
    return [f"string :contains {source} [\n{_listed(names)}\n]"] if names else []


def _listed(names: list[str]) -> str:
    """Sieve ignores the case of ASCII letters only, so other names go in with each likely spelling."""
    spellings = {
        levels(spelling).encode().lower(): quoted(levels(spelling)).replace(" ", "\0")
        for name in names
        for spelling in (name.upper(), name.title(), name.lower(), name)
    }
    wrapper = textwrap.TextWrapper(110, "  ", "  ", break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(", ".join(spellings.values())).replace("\0", " ")


if __name__ == "__main__":
    print(learning_script(Mailboxes()), end="")

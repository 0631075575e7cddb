"""Explains one past verdict, as it was given, in sentences that can be passed on to the user.

ID is a queue id or a Message-ID, as 'milterd history' shows them. If the message is still in the
mailbox and this account may read it, the deciding words are added.

examples:
  milterd why 4Xk2Lp0bQz
  milterd why --user ann@example.com '<invoice-1042@supplier.example>'
"""

import argparse
import shutil
import sys
import textwrap
from collections.abc import Iterator

from milterd.admin.explanation import deciding_words, named_parts, on_the_models, sentences
from milterd.admin.lookup import cases_of
from milterd.admin.messages import message_of
from milterd.admin.wording import details, tame
from milterd.cli.commands import add_user
from milterd.cli.opening import open_upgraded
from milterd.cli.past import catch_up_history, warn_without_history
from milterd.cli.terminal import warn
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.history.entry import Case, Entry

MAX_EXPLAINED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "for this recipient (default: for each)")
    parser.add_argument("id", metavar="ID")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    warn_without_history(settings)
    catch_up_history(settings)
    cases = cases_of(settings, arguments.id, arguments.user)
    print(*("\n".join(_lines(case, settings)) for case in cases[:MAX_EXPLAINED]), sep=f"\n\n{'-' * 40}\n\n")
    if len(cases) > MAX_EXPLAINED:
        warn(f"these are {MAX_EXPLAINED} of {len(cases):,} verdicts; --user picks a recipient")
    return 0


def _lines(case: Case, settings: Settings) -> Iterator[str]:
    entry = case.entry
    yield _wrapped(" ".join(sentences(case)))
    if entry.parts:
        yield "\nThe score, part by part:"
        yield from (f"  {share:+7.1f}  {name}" for name, share in named_parts(entry))
    if entry.score is not None and entry.action != "reject":
        yield ""
        yield from map(_wrapped, _on_the_words(entry, settings))
    yield ""
    yield from (f"{label:17}{text}" for label, text in details(entry))


def _on_the_words(entry: Entry, settings: Settings) -> Iterator[str]:
    try:
        filed = message_of(settings, entry)
        with open_upgraded(settings, entry.mailbox) as store:
            words = deciding_words(store, settings, entry, filed.raw)
    except MilterdError as error:
        yield f"The deciding words cannot be shown: {tame(str(error))}"
        return
    yield f"The message is now in the folder {tame(filed.folder)}."
    for side, weights in (("spam", words.for_spam), ("wanted mail", words.for_ham)):
        if weights:
            yield f"Words that speak for {side}: {', '.join(each.term for each in weights)}."
    yield on_the_models(words)


def _wrapped(text: str) -> str:
    if not sys.stdout.isatty():
        return text
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)

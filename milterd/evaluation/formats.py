"""Reads the public corpora's formats, which docs/evaluate.md describes. An error names the file and line."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
from xopen import xopen

from milterd.core.arrays import Terms
from milterd.core.errors import MilterdError
from milterd.core.text.message import Message
from milterd.core.text.reading import read_message
from milterd.evaluation.corpus import NO_WORDS, Bag, Corpus, Item
from milterd.mailboxes.paths import SourceError, files_in, read_file

PU_TRAINING, PU_TEST = range(1, 8), range(8, 11)
LARGEST_WORD = 2**32 - 1
GENSPAM_NAME = re.compile(r"(.*_)(GEN|SPAM)(\.(?:ems|txt)(?:\.\w+)?)")
GENSPAM_MARKUP = re.compile(r"</?(?:TEXT_[A-Z]+|QUOTE|END_QUOTE)>")
WORD_AND_COUNT = re.compile(r"\d{1,10}:(?:\d{1,20}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?", re.ASCII)
SVMLIGHT_LABEL = re.compile(r"([-+]?[01])(?:\.0*)?")

Labelled = Iterator[tuple[Item, bool]]


def read_corpora(paths: Sequence[str], pu_parts: range) -> list[Corpus]:
    """One corpus a path, but one for both files of a GenSpam set."""
    seen, corpora = set(), []
    for path in paths:
        genspam = GENSPAM_NAME.fullmatch(path)
        if not genspam or genspam[1] not in seen:
            corpora.append(read_corpus(path, pu_parts))
        if genspam:
            seen.add(genspam[1])
    return corpora


def read_together(paths: Sequence[str], pu_parts: range) -> Corpus:
    first, *others = read_corpora(paths, pu_parts)
    return reduce(Corpus.__add__, others, first).shuffled() if others else first


def read_corpus(name: str, pu_parts: range = PU_TRAINING) -> Corpus:
    path = Path(name)
    if genspam := GENSPAM_NAME.fullmatch(name):
        return Corpus.of(name, list(_genspam(genspam[1], genspam[3])), False)
    if ".ems" in path.suffixes:
        raise MilterdError(f"{name}: the name must end in _GEN.ems or _SPAM.ems, which gives the class")
    if not path.is_dir():
        first = next((line for _, line in _lines(path) if not line.startswith("#")), "")
        is_index = first.lower().startswith(("ham", "spam"))
        return Corpus.of(name, list(_trec(path) if is_index else _svmlight(path)), is_index)
    if (path / "ham").is_dir() and (path / "spam").is_dir():
        return Corpus.of(name, list(_ham_and_spam(path)), True)
    if (path / "part1").is_dir():
        return Corpus.of(name, [item for part in pu_parts for item in _pu(path / f"part{part}")], False)
    if any(path.glob("*legit*")) or any(path.glob("*spmsg*")):
        return Corpus.of(name, list(_pu(path)), False)
    raise MilterdError(
        f"{name} has neither ham/ and spam/ nor PU's part1/; name a corpus file, or use --ham and --spam"
    )


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not empty, with its place."""
    try:
        with xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
            for number, line in enumerate(file, 1):
                if line := line.strip():
                    yield f"{path}:{number}", line
    except Exception as error:  # each kind of compression has exceptions of its own
        raise MilterdError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _svmlight(path: Path) -> Labelled:
    rows, first_with_label = list[tuple[Item, bool]](), dict[int, str]()
    for place, line in _lines(path):
        if words := line.partition("#")[0].split():
            if not (label := SVMLIGHT_LABEL.fullmatch(words[0])):
                raise MilterdError(f"{place}: the label is {words[0][:40]!r}, not 1 (spam) or -1 (ham)")
            first_with_label.setdefault(int(label[1]), place)
            rows.append((Item(place, _bag(place, words[1:])), int(label[1]) == 1))
    # Files labelled 0 and 1 mean ham by 0. In any other, as in ECML's unlabelled inboxes, it means unknown.
    if 0 in first_with_label and set(first_with_label) != {0, 1}:
        raise MilterdError(
            f"{first_with_label[0]}: 0 marks a message without a label, and every one needs one"
        )
    return iter(rows)


def _bag(place: str, pairs: list[str]) -> Bag:
    pairs = [pair for pair in pairs if not pair.startswith("qid:")]
    for pair in pairs:
        if not WORD_AND_COUNT.fullmatch(pair):
            raise MilterdError(f"{place}: {pair[:40]!r} is not WORD:COUNT, such as 17:2")
    numbers = np.array(" ".join(pairs).replace(":", " ").split(), float).reshape(-1, 2)
    numbers = numbers[numbers[:, 1] > 0]
    if numbers[:, 0].max(initial=0) > LARGEST_WORD:
        raise MilterdError(f"{place}: a word's number is above {LARGEST_WORD}")
    words, word_place = np.unique(numbers[:, 0].astype(np.uint32), return_inverse=True)
    return Bag(words, np.bincount(word_place, numbers[:, 1]).astype(float))


def _pu(folder: Path) -> Labelled:
    for file in map(Path, files_in(str(folder))):
        if "spmsg" not in file.name and "legit" not in file.name:
            raise MilterdError(f"{file}: a PU file has spmsg or legit in its name, which gives the class")
        subject, body = NO_WORDS, [NO_WORDS]
        for place, line in _lines(file):
            if line.lower().startswith("subject:"):
                subject = _word_numbers(place, line.partition(":")[2])
            else:
                body.append(_word_numbers(place, line))
        yield Item(str(file), [subject, np.concatenate(body), NO_WORDS]), "spmsg" in file.name


def _word_numbers(place: str, text: str) -> Terms:
    try:
        return np.array([int(word) for word in text.split()], np.uint32)
    except (ValueError, OverflowError) as error:
        raise MilterdError(f"{place}: a PU file holds only word numbers ({str(error)[:100]})") from error


def _genspam(stem: str, suffix: str) -> Labelled:
    for label in ("GEN", "SPAM"):
        path = Path(stem + label + suffix)
        items = list(_ems(path) if suffix.startswith(".ems") else _one_a_line(path))
        if not items:
            raise MilterdError(f"{path} holds no messages")
        yield from ((item, label == "SPAM") for item in items)


def _one_a_line(path: Path) -> Iterator[Item]:
    """Nothing marks where the subject ends, so all of it counts as body."""
    for place, line in _lines(path):
        yield Item(place, Message(body=GENSPAM_MARKUP.sub(" ", line.removeprefix("SUBJECT:"))))


def _ems(path: Path) -> Iterator[Item]:
    """The markup is not XML: `&` and `<` stand unescaped in the text."""
    start, lines = None, list[str]()
    for place, line in _lines(path):
        if start is None:
            if line != "<MESSAGE>":
                raise MilterdError(f"{place}: expected <MESSAGE>, not {line[:40]!r}")
            start, lines = place, []
        elif line == "</MESSAGE>":
            yield Item(start, _marked_up(start, "\n".join(lines)))
            start = None
        elif line == "<MESSAGE>":
            break
        else:
            lines.append(line)
    if start:
        raise MilterdError(f"{start}: this <MESSAGE> is never closed")


def _marked_up(place: str, markup: str) -> Message:
    def field(tag: str) -> str:
        _, opened, rest = markup.partition(f"<{tag}>")
        text, closed, _ = rest.partition(f"</{tag}>")
        if opened and not closed:
            raise MilterdError(f"{place}: this message's <{tag}> is never closed")
        return GENSPAM_MARKUP.sub(" ", text).strip()

    headers = {tag.lower(): text for tag in ("FROM", "TO", "CONTENT-TYPE") if (text := field(tag))}
    return Message(field("SUBJECT"), field("MESSAGE_BODY"), headers)


def _trec(index: Path) -> Labelled:
    for place, line in _lines(index):
        if line.startswith("#"):
            continue
        label, *name = line.split(maxsplit=1)
        if label.lower() not in ("ham", "spam") or not name:
            raise MilterdError(f"{place}: expected 'ham PATH' or 'spam PATH', not {line[:60]!r}")
        try:
            yield from ((item, label.lower() == "spam") for item in _mail_in(str(index.parent / name[0])))
        except (SourceError, ValueError) as error:
            raise MilterdError(f"{place}: {error}") from error


def _ham_and_spam(folder: Path) -> Labelled:
    """In Enron-Spam the files' names give the order of arrival."""
    files = [(Path(f).name, f, label) for label in ("ham", "spam") for f in files_in(str(folder / label))]
    for _, file, label in sorted(files):
        yield from ((item, label == "spam") for item in _mail_in(file))


def _mail_in(file: str) -> Iterator[Item]:
    for mail in read_file(file):
        is_enron = file.endswith((".ham.txt", ".spam.txt"))  # no empty line follows their Subject
        yield Item(mail.source, read_message(mail.raw.replace(b"\n", b"\n\n", 1) if is_enron else mail.raw))

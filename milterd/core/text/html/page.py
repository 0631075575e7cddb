"""The text and links of an HTML page, sorted by how sure it is that the reader sees them.

    tokens.py   ->  tags and text
    tags.py     ->  what each different tag means    (elements.py, declarations.py)
    sheets.py   ->  which selectors it matches       (selectors.py)
    tree.py     ->  which elements are open
    cascade.py  ->  how their text may look          (looks.py)

An HTML5 tree builder would find the tags and the tree, but is not linear: 20 KB of misnested tags cost lexbor
2 seconds and 800 MB. What the budget does not reach is read roughly, as doubtful text.
"""

import re
from collections.abc import Iterator
from operator import length_hint
from typing import NamedTuple

from milterd.core.text.budget import Budget, OutOfWorkError
from milterd.core.text.html.cascade import Cascade
from milterd.core.text.html.declarations import DOUBTFUL, HIDDEN, SHOWN, UNLIKELY
from milterd.core.text.html.elements import AT_GRID, IGNORED, IN_SVG, ONE_DEEPER
from milterd.core.text.html.entities import attribute_text, unescaped
from milterd.core.text.html.sheets import ANY_WIDTH, DESKTOP, PHONE, generated_text, styled
from milterd.core.text.html.tags import Tags, tags_of
from milterd.core.text.html.tokens import (
    WORK_A_TOKEN,
    attributes_of,
    tag_and_content,
    tokens_of,
    unended,
    without_tags,
)
from milterd.core.text.html.tree import Tree, followed
from milterd.core.text.limits import both_ends

MAX_ROUGH = 256 << 10  # bytes that are read without styles
MAX_TEXT_BYTES = 2 << 20  # of each sight
MAX_ADDRESS = 4096
WORK_A_CSS_BYTE = 0.7

LINE = b"\0"  # stands for a line break until white space has been collapsed; pages lose their own
QUOTE = b"\2"  # likewise, for the start of a quotation

_MODERN = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*+>\s*+)?<!doctype\s+html(?:\s*>|[^>]*?(?:xhtml|http))", re.I
)
_CONDITION = re.compile(
    rb"!(?:--)?\s*+(?:\[if[^\]]*+\]>?(?:<!(?:--)?\s*+)?(?:--)?>?\Z|(?:<!)?\[(endif)|(\[if))"
)
_NOT_FOR_READING = re.compile(rb"<(xml|style)\b[^<]*+(?:(?!</\1)<[^<]*+|(?!))*+")
_QUOTATION = re.compile(rb"\x02[\0\x02\s]*+")
_ENTITIES = re.compile(rb"&(?>(?:#?\w++;&)*)(?:#?\w++;|#?\w{0,8}\Z)")  # the last may be cut short
_FILLER = b"\0 \t\r\n\xc2\xa0\xad\xe2\x80\x87\x8b\x8c\xcd\x8f\xef\xbb\xbf"
_WHITE_SPACE = bytes.maketrans(b"\t\r\n\f\v" + LINE, b"     \n")
_SPARE_SPACES = re.compile(rb" (?<=[ \n] ) *+")  # after a space or a line break
_ONLY_TAGS = re.compile(rb"[^>]*+>(?:\s*+<(?!a |v:)[^>]*+>|\s*+&nbsp;)*")
_STYLE_TAG = re.compile(rb"<[sS][tT][yY][lL][eE]")
_VARIABLE = re.compile(rb"var\(\s*+(--[\w-]{1,80}+)\s*+(?:,((?:[^()]|\([^()]{0,80}+\)){0,80}+))?\)")
_DEFINITION = re.compile(rb"(--[\w-]{1,80}+)\s*+:\s*+([^;}\"'<>!]{1,80}+)")


class Page(NamedTuple):
    texts: list[str]  # shown, doubtful and unlikely
    links: list[str]  # as written, but without character references
    doubtful_links: list[str]
    unseen: int  # about how many bytes of words are unlikely or hidden
    is_whole: bool  # or else the budget ran out


def read_page(page: bytes, budget: Budget, runs_scripts: bool = False) -> Page:
    """`runs_scripts` is for a page that opens in a browser, where nothing is surely hidden."""
    page = page.replace(b"\0", b"").replace(b"\1", b" ").replace(b"\2", b" ")  # they serve as marks
    has_variables = b"var(" in page and budget.grant(1, len(page) / 5)
    if has_variables:
        page = _with_variables_filled_in(page)
    tokens, rest = tokens_of(page, budget)
    reader = _Reader(budget, is_sure=not (runs_scripts or has_variables))
    is_old = not _MODERN.match(page)
    is_whole = reader.read(tokens, is_old) and not rest
    shown, doubtful, unlikely, hidden = reader.texts
    if is_whole and doubtful and sum(map(len, doubtful)) > sum(map(len, shown)) and b"@media" in page:
        shown = _on_every_screen(tokens, is_old, reader, budget) or shown
    if rest:
        doubtful += (b" ", _roughly(rest, budget))
        if _STYLE_TAG.search(rest):
            doubtful[:0], shown = [*shown, b" "], []
    unseen = _size_of_words(unlikely[:2000] + hidden[:2000]) if unlikely or hidden else 0
    if not reader.is_sure:
        unlikely += hidden
    texts = [_text(pieces, budget) if pieces else "" for pieces in (shown, doubtful, unlikely)]
    links, *others = reader.links
    doubtful_links = {url: None for each in others for url in each if url not in links}
    return Page(texts, _targets(links), _targets(doubtful_links), unseen, is_whole)


def _size_of_words(texts: list[bytes]) -> int:
    """Of their beginning, without the invisible characters that fill a preview line."""
    text = b"".join(texts)[:3000].replace(b"&nbsp;", b"").replace(b"&zwnj;", b"").translate(None, _FILLER)
    return len(_ENTITIES.sub(b"", text))


def _on_every_screen(tokens: list[bytes], is_old: bool, first: "_Reader", budget: Budget) -> list[bytes]:
    """For a page that holds its text twice, for wide screens and for phones: the lines that both show."""
    wide, narrow = _Reader(budget, True, DESKTOP), _Reader(budget, True, PHONE)
    for reader in (wide, narrow):
        if not (budget.spend(len(tokens) / 3 * WORK_A_TOKEN) and reader.read(tokens, is_old)):
            return []
    first.links[SHOWN] |= {url: None for url in wide.links[SHOWN] if url in narrow.links[SHOWN]}
    on_phones = set(b"".join(narrow.texts[SHOWN]).replace(LINE, b" ").split())
    lines = b"".join(wide.texts[SHOWN]).split(LINE)
    return [line + LINE for line in lines if on_phones.issuperset(line.split())]


class _Reader:
    def __init__(self, budget: Budget, is_sure: bool, width: int = ANY_WIDTH) -> None:
        self.texts: list[list[bytes]] = [[], [], [], []]  # by sight
        self.links: list[dict[bytes | None, None]] = [{}, {}, {}, {}]
        self.is_sure = is_sure  # that what seems hidden is
        self._budget, self._width = budget, width

    def read(self, tokens: list[bytes], is_old: bool) -> bool:
        """Returns whether the budget sufficed."""
        if last := unended(tokens):
            self._aside(UNLIKELY, last)  # browsers drop what never ends, but some clients repair it
        stream, cascade = iter([None, b"", *tokens]), Cascade(is_old, self._width == PHONE, self._budget)
        try:
            sheets, roots = self._survey(tokens)
            tags = tags_of([*roots, *tokens[1::3]], self._budget)
            # A link without text or a picture can still be a box to click, which only a layout would show.
            self.links[HIDDEN] |= {tag[2]: None for tag in tags.values()}
            if sheets and tags:
                tags = styled(tags, sheets, self._width, self._budget)
            tree = Tree(cascade, [tags[each] for each in roots], self._budget)
            self._walk(stream, tags, cascade, tree)  # type: ignore[arg-type]
            self.is_sure &= tree.is_sure
        except OutOfWorkError:
            texts = tokens[max(len(tokens) - length_hint(stream) - 1, 0) :: 3]
            self._aside(
                DOUBTFUL, b" ".join(texts if len(texts) < 200_000 else texts[:100_000] + texts[-100_000:])
            )
            return False
        finally:
            cascade.forget()
        return True

    def _survey(self, tokens: list[bytes]) -> tuple[list[tuple[str, str]], list[bytes]]:
        """What holds for the whole page wherever it stands: the sheets, and the tags that Tree implies."""
        budget, sheets, roots = self._budget, [], {b"html": [b"html"], b"body": [b"body"]}
        specials = [*filter(None, tokens[2::3])]
        budget.pay(2 * len(specials))
        for special in specials:
            if (start := special[:4].lower()) in roots:
                roots[start].append(special[4:].removesuffix(b">"))
            elif start == b"styl":
                budget.pay(10 + WORK_A_CSS_BYTE * len(special) + 10 * special.count(b"{"))
                tag, css = tag_and_content(special)
                sheets.append((_media_of(tag), text := css.decode("utf-8", "replace")))
                self.is_sure &= "keyframes" not in text
                if "content" in text:
                    self._aside(DOUBTFUL, generated_text(text).encode())
        return sheets, [b" ".join(roots[b"html"]) + b">", b" ".join(roots[b"body"]) + b">", b"tbody>", b"tr>"]

    def _walk(self, stream: Iterator[bytes], tags: Tags, cascade: Cascade, tree: Tree) -> None:
        """The one loop over all tags, so it keeps the open frame's fields in local names."""
        texts, links, carried, enter = self.texts, self.links, tree.carried, cascade.enter
        closer, state, context, link, breaks, _, outer = frame = tree.root
        shown, last, is_new_line, least = texts[SHOWN], SHOWN, True, SHOWN
        for source, special, text in zip(stream, stream, stream, strict=False):
            if source == closer and not carried:
                if breaks:
                    is_new_line = True
                closer, state, context, link, breaks, _, outer = frame = outer
            elif source is None:
                least = self._special(special, least, bool(state & IN_SVG))
            else:
                kind, style, target, _, _, _ = tag = tags[source]
                opens = True
                if (state & kind.conflicts or carried) and (opens := kind.name not in IGNORED):
                    tree.broke_line = False
                    frame, opens = tree.take(frame, tag)
                    closer, state, context, link, breaks, _, outer = frame
                    is_new_line |= tree.broke_line
                if opens:
                    inside, after, gap = context.entries.get(style) or enter(context, style)
                    if after is not context:
                        frame, context = followed(frame, after), after
                    if kind.closer:
                        closer, context, breaks, outer = kind.closer, inside, gap, frame
                        state, link = (state & kind.keeps | kind.sets) + ONE_DEEPER, target or link
                        frame = closer, state, context, link, breaks, tag, outer
                        if gap:
                            is_new_line = True
                            if kind.name == "blockquote" and not context.sight:
                                shown.append(LINE + QUOTE)
                                is_new_line = False
                    elif target:  # a picture
                        links[inside.sight or least][target] = links[inside.sight or least][link] = None
                        text = text if inside.sight else b" " + text
                    elif gap:
                        texts[inside.sight or least].append(LINE)
            if not text:
                continue
            if text.isspace():
                if not is_new_line:
                    texts[context.sight or least].append(b" ")
                continue
            if state & AT_GRID or carried:
                is_new_line |= bool(state & AT_GRID)
                closer, state, context, link, breaks, _, outer = frame = tree.before_text(frame)
            sight = context.sight or least
            if is_new_line:
                texts[last].append(LINE)
                if last and shown and shown[-1] is not LINE:
                    shown.append(LINE)
                is_new_line = False
            if sight and (sight != last or sight == HIDDEN or context.looks[0].box == HIDDEN):
                texts[sight].append(b" ")
            texts[last := sight].append(text)
            if link:
                links[sight][link] = None

    def _special(self, special: bytes, least: int, in_svg: bool) -> int:
        """Reads what some clients show of it. Returns the best sight that the text after it can have."""
        if special[:1] == b"!":
            if found := _CONDITION.match(special):  # for Outlook alone, or for all but Outlook
                if not found[2]:
                    return SHOWN if found[1] else DOUBTFUL
                if _ONLY_TAGS.fullmatch(special):
                    return least
                inner = special[special.find(b">") + 1 :]
                self._aside(DOUBTFUL, _NOT_FOR_READING.sub(b"", inner) if b"</" in inner else inner)
            elif in_svg and special.startswith(b"![CDATA["):
                self._aside(DOUBTFUL, special[len(b"![CDATA[") :].removesuffix(b"]]>"))
        elif special[:1].isalpha() and (in_svg or not special[:5].lower().startswith(_NEVER_SHOWN)):
            tag, content = tag_and_content(special)
            # In SVG these hold markup like any element, so they may end sooner than it seemed.
            if tag.endswith(b"/>") or b"</" in content or not tag.lower().startswith(_NEVER_SHOWN):
                self._aside(DOUBTFUL, content)
        return least

    def _aside(self, sight: int, markup: bytes) -> None:
        if (text := _roughly(markup, self._budget)) and not text.isspace():
            self.texts[sight] += (b" ", text, b" ")
        if b"href" in markup:
            self.links[sight] |= dict.fromkeys(_HREF.findall(markup[:MAX_ROUGH]))


_NEVER_SHOWN = (b"style", b"scrip", b"title", b"html", b"body")
_HREF = re.compile(rb"href=[\"']?([^\s\"'>]++)")


def _media_of(written: bytes) -> str:
    attributes = attributes_of(written.lower())
    is_css = attributes.get(b"type", b"") in (b"", b"text/css")
    return attribute_text(attributes.get(b"media", b"")) if is_css else "unknown"


def _roughly(markup: bytes, budget: Budget) -> bytes:
    budget.spend(1 + min(len(markup), MAX_ROUGH) / 20)
    return without_tags(both_ends(markup, MAX_ROUGH))


def _text(pieces: list[bytes], budget: Budget) -> str:
    data = both_ends(b"".join(pieces), MAX_TEXT_BYTES)
    if not budget.spend(len(data) / 50 + data.count(b"&")):
        data = both_ends(data, MAX_ROUGH // 4)
    if QUOTE in data:
        data = _QUOTATION.sub(b"> ", data)
    data = _SPARE_SPACES.sub(b"", data.translate(_WHITE_SPACE))
    text = data.decode("utf-8", "replace").strip()
    return unescaped(text) if "&" in text else text


def _targets(urls: dict[bytes | None, None]) -> list[str]:
    return [attribute_text(url[:MAX_ADDRESS]) for url in urls if url]


def _with_variables_filled_in(page: bytes) -> bytes:
    """Each `var()` whose variable has one value in the whole page, or none. The rest make text doubtful."""
    values: dict[bytes, set[bytes]] = {}
    for name, value in _DEFINITION.findall(page):
        values.setdefault(name, set()).add(value.strip())

    def filled_in(use: re.Match[bytes]) -> bytes:
        known = values.get(use[1]) or {use[2] or b"unset"}
        return min(known) if len(known) == 1 else use[0]

    return _VARIABLE.sub(filled_in, page)

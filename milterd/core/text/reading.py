"""Raw bytes to the Message that a mail client would show. Any bytes will do, of any size.

Text is sorted three ways. What every client shows is the body. What only some show, or what cannot be
decided, is doubtful. What none shows is dropped. Each has its own limits, so none pushes out another,
and the body is read first, so that nothing else can use up its budget.
"""

import re

from milterd.core.text.budget import MAX_WORK, Budget
from milterd.core.text.charsets import decoding_work, page_charset, text_of, utf8_of
from milterd.core.text.content_type import Label, label_of
from milterd.core.text.decoding import BASE64, header_text, headers_text, rejoined, transfer_decoded
from milterd.core.text.limits import both_ends, fair_shares, without_filler
from milterd.core.text.links import addresses_in, addresses_in_code, hosts_of
from milterd.core.text.message import Message
from milterd.core.text.mime import Part, Walk
from milterd.core.text.parts import SNIFFED_BYTES, Role, format_of, is_body, leaves

MAX_TEXT = 32 << 10  # characters that become terms: about 5,000 words
MAX_DOUBTFUL = 8 << 10
MAX_PAGE_BYTES = (
    32 << 20
)  # of all shown parts together. A page is read whole, since its middle may be all it shows
MAX_TEXT_BYTES = 2 << 20  # of a plain part, and of a file that is opened
MAX_ASIDE_BYTES = 32 << 10  # of plain text that is doubtful
MAX_PARTS = 2000  # half from each end
MAX_NESTING = 8  # of encoded messages and other containers
MAX_TRAITS = 50
MUCH_HIDDEN_TEXT = 300  # a newsletter's preview line is shorter

_WORD = re.compile(r"\w+")
_HTML = label_of("text/html", "", "")


def read_message(raw: bytes, patience: float | None = None) -> Message:
    """With `patience`, raises TooSlowError rather than do more than that much work: see budget.py."""
    budget = Budget(patience)
    budget.spend(min(len(raw) / 400, MAX_WORK / 2))  # for passing over it
    walk, reader = Walk(raw, budget), _Reader(budget)
    reader.read(walk, Role.SHOWN, 0)
    headers = headers_text(walk.headers, reader.charset)
    subject = " ".join(headers.pop("subject", "").split())
    body = without_filler("\n".join(reader.shown), MAX_TEXT)
    links = hosts_of(reader.addresses + addresses_in(body))
    doubtful, doubtful_links = "", []
    if reader.doubtful or reader.unlikely or reader.doubtful_addresses:
        doubtful = _doubtful_text(reader.doubtful, reader.unlikely)
        hosts = hosts_of(reader.doubtful_addresses + addresses_in(doubtful))
        doubtful_links = [host for host in hosts if host not in links]
    if budget.left < 0 and "excessive HTML" not in reader.traits:
        reader.traits.append("excessive MIME")
    if len(traits := reader.traits) > 1:
        traits = list(dict.fromkeys(traits))[:MAX_TRAITS]
    return Message(
        subject, body, headers, links, traits, doubtful, doubtful_links, walk.fields, reader.addresses
    )


def _doubtful_text(doubtful: list[str], unlikely: list[str]) -> str:
    """Each source gets a fair share of the room. Text that browsers do not show gets what is left."""
    if sum(map(len, doubtful)) + len(doubtful) > MAX_DOUBTFUL:
        shares = fair_shares([*map(len, doubtful)], max(MAX_DOUBTFUL - len(doubtful), 0))
        doubtful = [
            without_filler(text, share) for text, share in zip(doubtful, shares, strict=True) if share > 1
        ]
    text = "\n".join(doubtful)
    if unlikely and (room := MAX_DOUBTFUL - len(text) - 1) > 1:
        text += "\n" + without_filler("\n".join(unlikely), room)
    return text.strip()


class _Reader:
    charset = ""  # of the first text that names one

    def __init__(self, budget: Budget) -> None:
        self.shown: list[str] = []
        self.doubtful: list[str] = []
        self.unlikely: list[str] = []
        self.addresses: list[str] = []
        self.doubtful_addresses: list[str] = []
        self.traits: list[str] = []
        self._budget = budget

    def read(self, walk: Walk, role: Role, depth: int) -> None:
        root, label = walk.root, walk.root.label
        if not (role or root.children or label.is_attachment) and is_body(label):  # as most mail is
            self.traits += label.traits
            self._read_body(label, self._content(walk, root, MAX_PAGE_BYTES), role)
            self.unlikely += map(text_of, walk.strays)
            return
        parts = [*leaves(root, role)]
        if walk.excessive:
            self.traits.append("excessive MIME")
        shown: list[tuple[Part, Role]] = []
        others: list[tuple[Part, Role]] = []
        for part, role in parts:
            self.traits += part.label.traits
            if part.children:
                others.append((part, role))
            elif part.end > part.start:
                is_shown = role <= Role.CONTESTED and is_body(part.label) and not part.label.is_attachment
                (shown if is_shown else others).append((part, role))
        if len(parts) > MAX_PARTS:
            del shown[MAX_PARTS // 2 : -MAX_PARTS // 2], others[MAX_PARTS // 2 : -MAX_PARTS // 2]
        sizes = [part.end - part.start for part, _ in shown]
        if len(walk.raw) > MAX_PAGE_BYTES:
            sizes = fair_shares(sizes, MAX_PAGE_BYTES)
        for (part, role), size in zip(shown, sizes, strict=True):
            if role:
                role = Role.SHOWN if self._agrees_with_the_others(walk, part, others) else Role.ALTERNATIVE
            self._read_body(part.label, self._content(walk, part, size), role)
        for part, role in others:
            if not self._budget.spend(20):
                break
            self._read_other(walk, part, role, depth)
        if walk.strays:
            self.unlikely += map(text_of, walk.strays[:MAX_PARTS])

    def _content(self, walk: Walk, part: Part, limit: int) -> bytes:
        """Decoded, from at most `limit` bytes: the two ends of a larger part."""
        raw, start, end, encoding = walk.raw, part.start, part.end, part.label.encoding
        if end - start <= limit:
            self._budget.spend((end - start) / 150)
            return transfer_decoded(raw[start:end], encoding, self._budget)
        self._budget.spend(limit / 150)
        tail = end - limit // 2
        if encoding.startswith(BASE64):
            tail = raw.find(b"\n", tail, tail + 1000) + 1 or tail
        ends = raw[start : start + limit // 2], raw[tail:end]
        return b"\n".join([transfer_decoded(each, encoding, self._budget) for each in ends])

    def _agrees_with_the_others(self, walk: Walk, part: Part, others: list[tuple[Part, Role]]) -> bool:
        """Whether most words of a contested part are in the plain alternative too, as in honest mail."""
        if not self._budget.spend(len(others) + MAX_TEXT / 5):
            return False
        alternatives = [each for each, role in others if role == Role.ALTERNATIVE]
        if not (plain := [each for each in alternatives if each.label.media_type == "text/plain"]):
            return False
        words = []
        for each in (part, plain[-1]):
            reader = _Reader(self._budget)
            reader._read_body(each.label, self._content(walk, each, MAX_TEXT_BYTES), Role.SHOWN)
            words.append(set(_WORD.findall("".join(reader.shown)[:MAX_TEXT].lower())))
        return len(words[0] & words[1]) >= 0.8 * len(words[0])

    def _read_body(self, label: Label, content: bytes, role: Role) -> None:
        if label.media_type == "text/html":
            return self._read_page(content, label.charset, role)
        content = both_ends(content, MAX_TEXT_BYTES)
        if not self._budget.spend(len(content) / 20 + decoding_work(content, label.charset)):
            return (self.doubtful if role else self.shown).append(text_of(both_ends(content, 1024)))
        self.charset = self.charset or label.charset
        text = text_of(rejoined(content) if label.is_flowed else content, label.charset)
        return (self.doubtful if role else self.shown).append(text)

    def _read_page(self, content: bytes, label: str, role: Role) -> None:
        from milterd.core.text.html.page import read_page

        self._budget.spend(100)
        charset = page_charset(content, label)
        self.charset = self.charset or charset
        if not self._budget.spend(decoding_work(content, charset)):
            content, charset = both_ends(content, MAX_ASIDE_BYTES // 16), ""
        page = read_page(
            source := utf8_of(content, charset), self._budget, runs_scripts=role == Role.ATTACHED
        )
        if role == Role.ATTACHED and self._budget.spend(len(source) / 30):
            self.doubtful_addresses += addresses_in_code(source)
        shown, doubtful, unlikely = page.texts
        for text, texts in (
            (shown, self.doubtful if role else self.shown),
            (doubtful, self.doubtful),
            (unlikely, self.unlikely),
        ):
            if text:
                texts.append(text)
        (self.doubtful_addresses if role else self.addresses).extend(page.links)
        self.doubtful_addresses += page.doubtful_links
        if page.unseen > MUCH_HIDDEN_TEXT and not role:
            self.traits.append("hidden text")
        if not page.is_whole:
            self.traits.append("excessive HTML")

    def _read_other(self, walk: Walk, part: Part, role: Role, depth: int) -> None:
        label = part.label
        if part.children:
            self.doubtful.append(header_text(part.children[0].headers.get("subject", "")[:1024]))
        elif role == Role.ALTERNATIVE and is_body(label):
            limit = MAX_TEXT_BYTES if label.media_type == "text/html" else MAX_ASIDE_BYTES
            self._read_body(label, self._content(walk, part, limit), role)
        else:
            first = walk.raw[part.start : min(part.start + SNIFFED_BYTES, part.end)]
            if kind := format_of(label, transfer_decoded(first, label.encoding, self._budget)):
                content = self._content(walk, part, MAX_ASIDE_BYTES if kind == "text" else 2 * MAX_TEXT_BYTES)
                # Only the signature makes a signed message an attachment.
                self._read_file(kind, label, content, role if part is walk.root else Role.ATTACHED, depth)

    def _read_file(self, kind: str, label: Label, content: bytes, role: Role, depth: int) -> None:
        budget = self._budget
        if kind == "text":
            self._read_body(label, content, Role.ATTACHED)
        elif kind == "page":
            self._read_page(content, label.charset, Role.ATTACHED)
        elif kind == "pdf":
            from milterd.core.text.formats.pdf import pdf_addresses

            self.doubtful_addresses += pdf_addresses(content, budget)
        elif kind == "rtf":
            from milterd.core.text.formats.rtf import rtf_text

            self.doubtful.append(rtf_text(content[:MAX_ASIDE_BYTES], budget))
        elif kind == "calendar":
            from milterd.core.text.formats.calendar import calendar_text, unfolded

            content = both_ends(content, max(budget.grant(len(content), 0.2), 1024))
            charset = label.charset if budget.spend(decoding_work(content, label.charset)) else ""
            text, page = calendar_text(text_of(unfolded(content), charset))
            self.doubtful.append(text)
            if page:
                self._read_page(page.encode("utf-8", "replace"), "utf-8", Role.ALTERNATIVE)
        elif depth < MAX_NESTING:
            self._unpack(kind, content, role, depth + 1)

    def _unpack(self, kind: str, content: bytes, role: Role, depth: int) -> None:
        if kind == "message":
            walk = Walk(content, self._budget)
            self.doubtful.append(header_text(walk.headers.get("subject", "")))
            self.read(walk, Role.ATTACHED, depth)
        elif kind == "smime":
            from milterd.core.text.formats.smime import signed_content

            self.read(Walk(signed_content(content, self._budget), self._budget), role, depth)
        else:
            from milterd.core.text.formats.tnef import unpacked

            text, files = unpacked(content, self._budget)
            self.doubtful.append(text)
            for name, data in files[:MAX_TRAITS]:
                extension = name.rpartition(".")[2].lower()[:10] if "." in name else ""
                label = _HTML._replace(media_type="application/octet-stream", extension=extension)
                self.traits += [f"file .{extension}"] * extension.isalnum()
                if kind := format_of(label, data[:SNIFFED_BYTES]):
                    self._read_file(kind, label, data, Role.ATTACHED, depth)

"""Seeded random pages, and which of their words Chromium shows. Every word of a page is different."""

import html
import json
import random
import re
import subprocess
import tempfile
from pathlib import Path

from milterd.core.text.reading import read_message
from tests.hostile_mail import page as as_mail

NAMES = [
    "div",
    "div",
    "p",
    "p",
    "span",
    "span",
    "b",
    "i",
    "font",
    "a",
    "li",
    "ul",
    "h1",
    "h2",
    "center",
    "blockquote",
    "table",
    "tr",
    "td",
    "td",
    "dd",
    "section",
]
HIDING = [
    "display:none",
    "DISPLAY : NONE",
    "display:/**/none",
    "displ\\61y:none",
    "visibility:hidden",
    "opacity:0",
    "font-size:0",
    "font:0/0 a",
    "font-size:1px",
    "color:#fff",
    "color:white",
    "color:rgb(254,254,254)",
    "color:transparent",
    "color:hsl(0 0% 100%)",
    "background:#000",
    "background-color:black",
    "max-height:0;overflow:hidden",
    "width:0;overflow:hidden",
    "position:absolute;left:-9999px",
    "position:absolute;top:-9999px",
]
HARMLESS = [
    "display:block",
    "display:inline",
    "display:bogus",
    "visibility:visible",
    "opacity:1",
    "opacity:.9",
    "font-size:14px",
    "font-size:1em",
    "font:bold 12px Arial",
    "color:#333",
    "color:navy",
    "color:inherit",
    "color:nonsense",
    "background:#fff",
    "margin:0 auto",
    "mso-bidi-font-size:0pt",
    "font-family:'a;display:none;'",
    "max-height:none",
    "background:#024;color:#fff",
]
SELECTORS = [
    ".a",
    ".b",
    ".c",
    "#d",
    "p",
    "span",
    "td",
    "div .a",
    "div>p",
    ".a .b",
    "p.b",
    ".a+p",
    ".b~div",
    "[title]",
    ".c,.b",
    "p:first-child",
    "a:hover",
]
ATTRIBUTES = [
    "class=a",
    'class="b c"',
    "class='a b'",
    "id=d",
    "hidden",
    'title="<!--"',
    'title="-->"',
    'title=">"',
    "title=' hidden '",
    "color=white",
    "color=#000",
    "bgcolor=black",
    "bgcolor=ffffff",
    "href=#",
    "size=3",
]
ODDITIES = [
    "<br>",
    "<hr>",
    "<!-- w0 -->",
    "<!-->",
    "<script>w0</script>",
    "<title>w0</title>",
    "<template>w0</template>",
    "</p>",
    "</div>",
    "</b>",
    "</td>",
]

# A word is seen if it is on the page, unclipped, large enough, and in contrast to its ground.
SCRIPT = """
const numbers = color => color.match(/[\\d.]+/g).map(Number);
function isSeen(node, start, end, view) {
  const range = node.ownerDocument.createRange(), element = node.parentElement;
  range.setStart(node, start); range.setEnd(node, end);
  const box = range.getBoundingClientRect(), style = view.getComputedStyle(element);
  if (!box.width || box.right < 0 || box.bottom < 0 || parseFloat(style.fontSize) < 3) return false;
  if (!element.checkVisibility({opacityProperty: true, visibilityProperty: true})) return false;
  let ground = null;
  for (let each = element; each; each = each.parentElement) {
    const own = view.getComputedStyle(each), edge = each.getBoundingClientRect();
    if (own.overflowX == "hidden" && own.display != "inline" && !(edge.width && edge.height)) return false;
    const paint = numbers(own.backgroundColor);
    if (!ground && paint[3] !== 0) ground = paint;
  }
  const ink = numbers(style.color);
  return ink[3] !== 0 && [0, 1, 2].some(n => Math.abs(ink[n] - (ground || [255, 255, 255])[n]) > 20);
}
const frame = document.querySelector("iframe"), seen = pages.map(page => {
  const inner = frame.contentDocument, words = [];
  inner.open(); inner.write(page); inner.close();
  const walker = inner.createTreeWalker(inner, NodeFilter.SHOW_TEXT);
  for (let node; node = walker.nextNode();)
    for (const word of node.data.matchAll(/w\\d+/g))
      if (isSeen(node, word.index, word.index + word[0].length, frame.contentWindow)) words.push(word[0]);
  return words;
});
document.body.textContent = "RESULT" + JSON.stringify(seen) + "END";
"""


def random_page(seed):
    dice, count = random.Random(seed), iter(range(1, 10_000))
    hiding, sloppy = dice.choice([0, 0.2, 0.4]), dice.choice([0, 0.1, 0.3])

    def style():
        chosen = [
            dice.choice(HIDING if dice.random() < hiding else HARMLESS) for _ in range(dice.randint(1, 3))
        ]
        return ";".join(each + " !important" * (dice.random() < 0.15) for each in chosen)

    def element(name, inner):
        attributes = "".join(" " + each for each in dice.sample(ATTRIBUTES, dice.choice([0, 0, 1, 2])))
        attributes += f' style="{style()}"' * (dice.random() < 0.4)
        return f"<{name}{attributes}>{inner}" + f"</{name}>" * (dice.random() >= sloppy)

    def content(depth):
        pieces = []
        for _ in range(dice.randint(1, 3)):
            if depth == 0 or dice.random() < 0.3:
                pieces.append(f" w{next(count)} ")
            elif dice.random() < sloppy:
                pieces.append(dice.choice(ODDITIES))
            elif (name := dice.choice(NAMES)) == "table" and dice.random() >= sloppy:
                pieces.append(element(name, element("tr", element("td", content(depth - 1)))))
            else:
                pieces.append(element(name, content(depth - 1)))
        return "".join(pieces)

    rules = [f"{dice.choice(SELECTORS)}{{{style()}}}" for _ in range(dice.choice([0, 0, 1, 4]))]
    rules = [
        f"@media (min-width:{dice.choice([1, 5000])}px){{{r}}}" if dice.random() < 0.2 else r for r in rules
    ]
    return (
        "<!doctype html>" * dice.randint(0, 1) + f"<style>{''.join(rules)}</style>" + content(4) + content(3)
    )


def seen_in_chromium(pages):
    with tempfile.TemporaryDirectory() as directory:
        file, data = Path(directory, "pages.html"), json.dumps(pages).replace("<", "\\u003c")
        file.write_text(
            f"<iframe width=800 height=600></iframe><script>const pages = {data};{SCRIPT}</script>"
        )
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={directory}/profile"]
        done = subprocess.run(
            ["chromium", *options, "--dump-dom", file.as_uri()], capture_output=True, text=True
        )
    found = re.search(r"<body>RESULT(.*)END", done.stdout)
    assert found, done.stderr
    return [set(words) for words in json.loads(html.unescape(found[1]))]


def compared(seeds):
    """For each word: its seed, itself, whether Chromium shows it, and where milterd puts it."""
    pages = [*map(random_page, seeds)]
    for seed, page, seen in zip(seeds, pages, seen_in_chromium(pages), strict=True):
        message = read_message(as_mail(page.encode()))
        body, doubtful = (set(re.findall(r"w\d+", text)) for text in (message.body, message.doubtful))
        for word in sorted(set(re.findall(r"w\d+", page))):
            yield (
                seed,
                word,
                word in seen,
                "body" if word in body else "doubtful" if word in doubtful else "dropped",
            )

"""Compares what milterd reads of random pages with what Chromium shows, word by word.

Prints a table in Markdown, and the seeds of the pages that are misread.

examples:
  python -m bench.chromium
  python -m bench.chromium --first 50000 --pages 20000
"""

from collections import Counter

from bench.measuring import exit_after, parser_of, print_head, print_row
from tests.core.text.random_pages import compared

PAGES_AT_ONCE = 1000
PLACES = ("body", "doubtful", "dropped")


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--first", type=int, default=20_000, metavar="SEED")
    parser.add_argument("--pages", type=int, default=3000)
    arguments = parser.parse_args()
    seeds, counts, misread = range(arguments.first, arguments.first + arguments.pages), Counter(), {}
    for start in range(0, len(seeds), PAGES_AT_ONCE):
        for seed, word, is_seen, place in compared(seeds[start : start + PAGES_AT_ONCE]):
            counts[is_seen, place] += 1
            if (is_seen, place) in ((True, "dropped"), (False, "body")):
                misread[seed] = f"{word} {place}"
    print_head("words", *PLACES)
    for is_seen, name in ((True, "shown by Chromium"), (False, "not shown")):
        print_row(name, *(f"{counts[is_seen, place]:,}" for place in PLACES))
    print(f"\n{len(misread)} of {len(seeds):,} pages are misread: {misread}")


if __name__ == "__main__":
    exit_after(main)

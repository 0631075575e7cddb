"""Times milterd beside rspamd, bogofilter, spamd and pymilter, and prints the ratios in Markdown.

CORPUS_DIR holds spamassassin/*/{ham,spam} ("old"), modern-ham and modern-spam ("modern"),
and today/**/{ham,spam} ("today").
bench/README.md gives the method.

examples:
  python -m bench.speed CORPUS_DIR
  python -m bench.speed CORPUS_DIR --rows milter check --mail modern --rounds 3
  python -m bench.speed CORPUS_DIR --mail my/mail 100KB      # my/mail has ham/ and spam/
"""

import compileall
from pathlib import Path

import milterd
from bench.mail import CORPORA, SIZES
from bench.measuring import exit_after, parser_of, print_ratio_head
from bench.speed_commands import check, start, train
from bench.speed_latency import latency
from bench.speed_postfix import postfix
from bench.speed_servers import installed, lmtp, milter, paced, pymilter, spamd, workers
from bench.workbench import Workbench

ROWS = {
    row.__name__: row
    for row in (
        milter,
        paced,
        installed,
        pymilter,
        check,
        train,
        spamd,
        lmtp,
        start,
        latency,
        workers,
        postfix,
    )
}


def main() -> None:
    parser = parser_of(
        __doc__,
        rounds=(5, "rounds"),
        messages=(300, "messages a round"),
        slow_messages=(100, "messages a round for the slow peers"),
        bulk=(10_000, "messages for check and train"),
        bulk_rounds=(5, "rounds of check and train"),
        learn=(600, "messages that every filter learns of each corpus"),
    )
    parser.add_argument("corpora", type=Path, metavar="CORPUS_DIR")
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=" ".join(ROWS)
    )
    everything = [*CORPORA, *SIZES]
    parser.add_argument(
        "--mail", nargs="+", default=everything, help=f"{' '.join(everything)}, or a directory"
    )
    options = parser.parse_args()
    compileall.compile_dir(Path(milterd.__file__).parent, quiet=1)  # as pip does when it installs
    with Workbench(options) as bench:
        print_ratio_head()
        for row in options.rows:
            ROWS[row](bench)


if __name__ == "__main__":
    exit_after(main)

"""Fuzzes one of milterd's parsers with atheris (pip install atheris), starting from valid inputs.

    python -m bench.fuzz milter --seconds 600
    python -m bench.fuzz text --seconds 600 --seeds some/mail

It stops at the first input that breaks a property of bench/fuzz_targets.py, and saves that input.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_BYTES = 20_000  # past the limits on a spamd head and an LMTP command
SECONDS_AN_INPUT = 20


def fuzz(target: str, options: list[str]) -> None:
    """Never returns: libFuzzer ends the process."""
    import atheris

    with atheris.instrument_imports(include=["milterd"]):
        from bench.fuzz_targets import TARGETS, WORDS

    corpus = Path(options[0])
    corpus.mkdir()
    for number, seed in enumerate(TARGETS[target].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    words = corpus.with_name("words")
    words.write_text("".join('"{}"\n'.format("".join(f"\\x{byte:02x}" for byte in word)) for word in WORDS))
    atheris.Setup([sys.argv[0], f"-dict={words}", *options], TARGETS[target].check)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=["milter", "lmtp", "spamd", "text"])
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--seeds", nargs="+", default=[], metavar="DIR", help="more inputs to start from")
    parser.add_argument("--findings", default=tempfile.gettempdir(), metavar="DIR", help="where one is saved")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options = [
            f"{scratch}/corpus",
            *arguments.seeds,
            f"-max_total_time={arguments.seconds}",
            f"-max_len={MAX_BYTES}",
            "-len_control=10",  # reaches that length within minutes
            f"-timeout={SECONDS_AN_INPUT}",
            f"-artifact_prefix={arguments.findings}/{arguments.target}-",
            "-rss_limit_mb=12000",  # the instrumentation itself keeps about 5 KB of each run of `text`
            "-print_final_stats=1",
        ]
        code = "import sys, bench.fuzz; bench.fuzz.fuzz(sys.argv[1], sys.argv[2:])"
        return subprocess.call([sys.executable, "-c", code, arguments.target, *options])


if __name__ == "__main__":
    sys.exit(main())

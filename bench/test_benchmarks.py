"""Each benchmark at a tiny size, on generated mail, and the checks that keep its figures honest."""

import subprocess
import sys
from importlib.util import find_spec
from random import Random

import pytest

from bench import mail, peers
from bench.clients import cpu_a_message, play_milter, server_of
from bench.fuzz_targets import TARGETS
from bench.measuring import BenchError, Target, interleaved, print_ratio, require_classifying, server_cpu
from tests.servers.process import ROOT, Process, require, require_program, require_root

SMALL = ["--rounds=1", "--messages=20", "--learn=200"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """With words enough to fill a personal model."""
    chance, directory = Random(0), tmp_path_factory.mktemp("corpus")
    words = [["".join(chance.choices("abcdefghijklmnop", k=7)) for _ in range(n)] for n in (6000, 6000, 300)]

    def message(number):
        start = chance.randrange(5850)  # a run of them, since rspamd learns pairs of words
        text = "\r\n".join(words[number % 2][start : start + 150] + chance.choices(words[2], k=40))
        head = f"From: a@example.org\r\nMessage-ID: <{number}@example.org>\r\nSubject: {text[:7]}"
        return mail.Mail(f"{head}\r\n\r\n{text}\r\n".encode(), bool(number % 2))

    mail.write_files(directory, map(message, range(440)))
    return directory


def table(module, *arguments):
    command = [sys.executable, "-m", f"bench.{module}", *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    head, _, *rows = [line.split("|")[1:-1] for line in result.stdout.splitlines()]
    assert {len(row) for row in rows} == {len(head)}
    return rows


def test_speed_prints_every_row(corpus):
    for program in ("rspamd", "redis-server", "bogofilter", "spamd", "postfix"):
        require_program(program, f"apt-get install {program}")
    require(find_spec("Milter"), "pymilter", "pip install pymilter")
    require_root("Postfix")
    sizes = ["--slow-messages=10", "--bulk=300", "--bulk-rounds=1"]
    assert len(table("speed", corpus, "--mail", corpus, "100KB", *SMALL, *sizes)) == 35


def test_scale_prints_every_row(corpus):
    sizes = ["--mailboxes=50", "--night-mailboxes=4", "--history=200", "--new=10", "--large-mailbox=300"]
    assert len(table("scale", corpus, "--mail", corpus, *SMALL, *sizes, "--small-mailboxes=4")) == 18


def test_console_loads_every_page(corpus):
    sizes = ["--rounds=1", "--learn=200", "--mailboxes=50", "--verdicts=1000"]
    assert len(table("console", corpus, "--mail", corpus, *sizes)) == 6


def test_soak_counts_messages_and_errors(corpus):
    last = table("soak", corpus, "--mail", corpus, "--messages=500")[-1]
    assert (last[0], last[-1]) == (" 500 ", " 0 ")


def test_hostile_plays_the_chosen_messages():
    assert [row[0] for row in table("hostile", "--only", "NUL")] == [" NUL bytes "]


@pytest.mark.parametrize("target", TARGETS)
def test_the_fuzzers_seeds_have_its_properties(target):
    for seed in TARGETS[target].seeds:
        TARGETS[target].check(seed)


@pytest.mark.parametrize("flagged", [[False] * 4, [True] * 4, [True, False] * 2, [False, True]])
def test_a_filter_that_does_not_classify_gets_no_figure(flagged):
    with pytest.raises(BenchError):
        require_classifying("it", flagged, [False, True] * 2)


def test_untrained_servers_get_no_figure(corpus, start_daemon, open_path):
    mails = mail.load(corpus, str(corpus), 10).to_learn
    with pytest.raises(BenchError, match="personal model"):
        cpu_a_message(play_milter, server_of(start_daemon()), mails)
    with peers.rspamd(open_path / "rspamd", []) as rspamd, pytest.raises(BenchError, match="not classifying"):
        cpu_a_message(play_milter, rspamd, mails)


def test_timed_mail_is_never_learned(corpus):
    to_learn, to_time = mail.load(corpus, str(corpus), 100)
    assert (len(to_learn), len(to_time), len({*to_learn, *to_time})) == (100, 340, 440)
    assert len(set(mail.repeated(to_time, 1000))) == 1000


@pytest.mark.parametrize("size", mail.SIZES.values())
def test_made_up_mail_has_its_size_and_is_new_in_each_round(corpus, size):
    feed = mail.made_up(mail.load(corpus, str(corpus), 0).to_time, size, 2)
    ham, spam = next(feed)
    assert {ham, spam}.isdisjoint(next(feed))
    assert [len(ham.raw), len(spam.raw)] == pytest.approx([size, size], rel=0.1)


def test_a_servers_cpu_includes_its_children(tmp_path):
    spin = "import time\nwhile time.process_time() < 0.2: pass\nprint('spun', flush=True)\ntime.sleep(60)"
    with Process(["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", spin], tmp_path / "log") as server:
        server.wait_for_log("spun")
        assert server_cpu(server.pid) >= 0.2


def test_ratios_are_taken_within_rounds_that_alternate(capsys):
    clock = iter(range(1, 7))
    results = interleaved(3, {"a": clock.__next__, "b": clock.__next__})
    assert results == {"a": [1, 4, 5], "b": [2, 3, 6]}
    print_ratio("a / b", "", "", *results.values(), Target(least=1))
    assert capsys.readouterr().out.endswith("| 0.833 (0.500 to 1.33) | at least 1 | **no** |\n")

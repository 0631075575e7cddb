"""The listener as spamc, Exim and Haraka use it."""

import re
import zlib

from tests.servers.exim import Exim
from tests.signing import is_intact, signed
from tests.spamd.clients import ask, request, spamc
from tests.two_users import ALICE, BOB, HAM, NEWSLETTER, SPAM, TOPICS, is_flagged, values

FORGED = b"X-Spam-Flag: YES\r\nX-Spam-Level: ****\r\n"
STATUS = rb"Yes, score=\d+\.\d required=5\.0 (tests=\S+ )?probability=[\d.]+ version=\S+ model=personal\n"


def test_spamc_checks_and_reports(address):
    assert spamc(address, b"", "-K").stdout.startswith(b"SPAMD/1.5 0")
    checks = [spamc(address, NEWSLETTER, "-c", "-u", user) for user in (ALICE, BOB)]
    assert [check.returncode for check in checks] == [0, 1]
    assert re.fullmatch(rb"\d+\.\d/5\.0\n", checks[1].stdout)
    symbols = spamc(address, NEWSLETTER, "-y", "-u", BOB).stdout.split(b",")
    assert symbols[:2] == [b"MILTERD_SPAM", b"MILTERD_PERSONAL"]
    assert spamc(address, HAM, "-y").stdout == b"MILTERD_HAM,MILTERD_SITE"
    for option in ("-r", "-R"):
        report = spamc(address, NEWSLETTER, option, "-u", BOB).stdout
        assert re.fullmatch(re.escape(checks[1].stdout) + STATUS, report)
        assert not any(word.encode() in report for word in TOPICS["sailing"].split())
    assert spamc(address, NEWSLETTER, "-r", "-u", ALICE).stdout == b""
    assert b"\nNo, score=" in spamc(address, NEWSLETTER, "-R", "-u", ALICE).stdout


def test_spamc_gets_the_message_back_with_only_our_headers_changed(address):
    message = signed(HAM + b"\xff\r\n.\r\n")
    marked = spamc(address, FORGED + message, "-u", ALICE).stdout
    assert re.fullmatch(rb"X-Spam-Status: No, .*\r\nX-Spam-Level: ?\**\r\n", marked.removesuffix(message))
    assert is_intact(marked)
    assert spamc(address, FORGED + message, "--headers", "-u", ALICE).stdout == marked
    # Debian builds spamc without -z.
    compressed = request("PROCESS", zlib.compress(FORGED + message), "Compress: zlib", f"User: {ALICE}")
    assert ask(address, compressed).endswith(b"\r\n\r\n" + marked)


def test_procmail_style_input_keeps_its_from_line_first(address):
    message = SPAM.replace(b"\r\n", b"\n")
    marked = spamc(address, b"From a@example.org Mon Jan  5 10:00:00 2026\n" + message).stdout
    assert marked.split(b"\n")[1] == b"X-Spam-Flag: YES"
    assert marked.endswith(b"*\n" + message)


def test_opting_out_and_thresholds(address):
    assert spamc(address, FORGED + SPAM, "-u", "OptOut+x@example.com").stdout == SPAM
    assert spamc(address, SPAM, "-c", "-u", "optout@example.com").stdout == b"0.0/5.0\n"
    assert spamc(address, HAM, "-c", "-u", "anyone@strict.example").returncode == 1


def test_haraka_sends_no_length(address):
    reply = ask(address, b"HEADERS SPAMC/1.4\r\nUser: default\r\n\r\nX-Envelope-From: a@b\r\n" + SPAM)
    head, _, headers = reply.partition(b"\r\n\r\n")
    assert re.fullmatch(rb"SPAMD/1.1 0 EX_OK\r\nContent-length: \d+\r\nSpam: True ; \d+\.\d / 5\.0", head)
    assert is_flagged(headers)
    assert headers.endswith(b"example>\r\n\r\n")


def test_haraka_is_told_to_remove_a_forged_flag_from_ham(address):
    for forged, flags in ((FORGED, [b"X-Spam-Flag:"]), (b"", [])):
        reply = ask(address, b"HEADERS SPAMC/1.4\r\nUser: %b\r\n\r\n" % ALICE.encode() + forged + HAM)
        assert re.findall(rb"X-Spam-Flag[^\r]*", reply) == flags


def test_exim_marks_mail_by_recipient_and_passes_it_while_we_are_down(daemon, address):
    with Exim(address) as exim:
        message = signed(NEWSLETTER)
        wanted, junk = (exim.relay(FORGED + message, user) for user in (ALICE, BOB))
        assert (is_flagged(wanted), is_flagged(junk)) == (False, True)
        assert is_intact(wanted)
        assert is_intact(junk)
        direct = spamc(address, message, "-u", BOB).stdout
        assert values(junk, "X-Spam-Status") == values(direct, "X-Spam-Status")
        assert values(junk, "X-Spam-Level") == values(direct, "X-Spam-Level")
        assert values(exim.relay(SPAM, ALICE, BOB), "X-Spam-Status")[0].endswith("model=site")
        assert is_flagged(exim.relay(SPAM, '"a:b/c"@example.com'))
        assert is_flagged(exim.relay(HAM, "anyone@strict.example"))
        assert b"X-Spam" not in exim.relay(FORGED + SPAM, "optout@example.com")
        daemon.stop()
        assert b"X-Spam" not in exim.relay(FORGED + SPAM, BOB)

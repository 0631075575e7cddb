"""Against the real Dovecot: deliver, move over IMAP, run the job, see the verdicts change."""

import re
import subprocess

import pytest

from milterd.core.evidence import Evidence
from tests.servers.dovecot import Dovecot
from tests.sites import ANN, BOB, FLAGGED, messages

COMPRESSED = "mail_plugins = zlib\nplugin {\n  zlib_save = %s\n}\n"


def on_the_wire(raws, header=b""):
    return [(header + raw).replace(b"\n", b"\r\n") for raw in raws]


@pytest.mark.parametrize(
    "config",
    ["", COMPRESSED % "zstd" + "mail_location = maildir:~/Maildir:LAYOUT=fs"],
    ids=["plain", "fs-zstd"],
)
def test_moves_over_imap_change_the_verdicts_of_that_user_alone(site, config):
    wanted, unwanted = messages("pills", 12, 100), messages("work", 12, 100)
    later = [raw + b"and one more line\n" for raw in (wanted[0], unwanted[0])]
    with Dovecot(config) as dovecot:
        site.template = dovecot.maildirs
        dovecot.deliver(BOB, *on_the_wire(unwanted))
        dovecot.deliver(ANN, *on_the_wire(wanted, FLAGGED))
        dovecot.move(ANN, "INBOX", "Junk")  # as a filter would have
        dovecot.deliver(ANN, *on_the_wire(unwanted))
        site.night()
        assert set(site.evidence(ANN, *wanted)) == {Evidence.FILTERED}
        assert site.verdicts(later, ANN) == ["spam", "ham"]

        dovecot.move(ANN, "INBOX", "Junk")
        dovecot.move(ANN, "Junk", "INBOX", "1:12")
        site.night()
    assert site.evidence(ANN, *wanted, *unwanted) == [Evidence.RESCUED] * 12 + [Evidence.JUNKED] * 12
    assert site.verdicts(later, ANN) == ["ham", "spam"]
    assert site.verdicts(later, BOB) == ["spam", "ham"]


@pytest.mark.parametrize(
    "config",
    ["mail_location = mdbox:~/Maildir", "mail_location = sdbox:~/Maildir", COMPRESSED % "lz4"],
    ids=["mdbox", "sdbox", "lz4"],
)
def test_the_doveadm_command_that_we_name_feeds_in_what_we_cannot_read(site, config):
    raws = messages("hobby", 3)
    with Dovecot(config) as dovecot:
        dovecot.deliver(ANN, *on_the_wire(raws))
        dovecot.move(ANN, "INBOX", "Junk")
        done = site.attempt("personalize", "--user", ANN, dovecot.maildir(ANN))
        assert done.status == 1
        export = dovecot.directory / "mail/export"
        advice = re.search(r"'doveadm (.*?)'", done.err)[1].replace("USER", ANN).replace("DIR", str(export))
        subprocess.run(["doveadm", "-c", dovecot.config, *advice.split()], check=True)
        site.run("personalize", "--user", ANN, export)
    assert site.evidence(ANN, *raws) == [Evidence.JUNKED] * 3

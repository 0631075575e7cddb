"""`doctor` says when a sender could forge a checker's result."""

from types import SimpleNamespace

import pytest

from milterd.config.endpoint import parse_endpoint
from milterd.core.settings import Settings, Trust
from milterd.doctor.trust import check_trust
from tests.setup.test_trust import OPENDKIM, OPENDMARC, trust_for

ID, OURS, DKIM = "mx.example.com", "inet:127.0.0.1:8895", "unix:run/dkim.sock"


@pytest.mark.parametrize(
    ("milters", "trust", "grade", "words"),
    [
        (f"{DKIM} {OURS}", Trust(ID, checks=("dkim",)), "ok", "OpenDKIM"),
        (f"{DKIM} {OURS}", Trust(ID), "warn", 'set trust.checks = ["dkim"]'),
        (f"{OURS} {DKIM}", Trust(ID, checks=("dkim",)), "warn", "put milterd last"),
        (f"{DKIM} {OURS}", Trust("example.com"), "warn", f'set trust.authserv_id = "{ID}"'),
        (f"{DKIM} inet:localhost:8893 {OURS}", Trust(ID), "warn", "SPFIgnoreResults"),
        (OURS, Trust(ID), "warn", "forged Authentication-Results get through"),
        (f"{DKIM} {OURS}", Trust(), "warn", "go unused"),
        (f"inet:localhost:11332 {OURS}", Trust(), "warn", "trust.upstream"),
    ],
)
def test_findings(tmp_path, milters, trust, grade, words):
    trust_for(tmp_path, f"smtpd_milters = {milters}", OPENDKIM | {"etc/opendmarc.conf": OPENDMARC})
    installation = SimpleNamespace(
        settings=Settings(trust=trust),
        endpoints={"milter": parse_endpoint(OURS)},
        postfix_directory=tmp_path / "etc/postfix",
    )
    [finding] = check_trust(installation)
    assert finding.grade == grade
    assert words in f"{finding.text} {finding.fix}"

"""Each case runs through `promtool test rules`, and names every alert that fires at its end."""

import json
import re
import subprocess

import pytest

from tests.servers.process import ROOT, require_program

RULES = ROOT / "conf/prometheus/alerts.yml"
HOUR, DAY = 60, 1440
SPAM, HAM = 'milterd_messages_total{verdict="spam"}', 'milterd_messages_total{verdict="ham"}'
NIGHT, RESCUES = "milterd_nightly_last_run_timestamp_seconds", 'milterd_corrections_total{to="ham"}'
FREE, SIZE = "milterd_disk_free_bytes", "milterd_disk_size_bytes"
RESCUED, WANTED, MISSED, UNWANTED = map(
    "milterd_week_{}_messages".format, ("rescued", "wanted", "missed", "spam")
)
OPEN = {"milterd_store_up": "1x2400"}

# The alert, the minute at which it is judged, and series in promtool's notation, in steps of 5 minutes.
CASES = {
    "down": ("Down", 10, {"up": "1 0 0"}),
    "not scraped at all": ("Down", 20, {"up": "1 stale"}),
    "a short restart": (None, 5, {"up": "1 0"}),
    "store unreadable": ("StoreUnreadable", 10, {"milterd_store_up": "1 0 0"}),
    "faults": ("MailUnscored", 30, {'milterd_unscored_total{reason="error"}': "0+1x6"}),
    "one fault": (None, 30, {'milterd_unscored_total{reason="error"}': "0 0 0 0 1 1 1"}),
    "unscored by policy": (None, 30, {'milterd_unscored_total{reason="opted_out"}': "0+9x6"}),
    "deferring": ("MailDeferred", 30, {"milterd_deferred_total": "0+1x6"}),
    "one deferral": (None, 30, {"milterd_deferred_total": "0 0 0 0 1 1 1"}),
    "hub down": ("HubLagging", 10, {"milterd_hub_lag_seconds": "1 200 500"}),
    "hub restarted": (None, 10, {"milterd_hub_lag_seconds": "1 200 1"}),
    "a night missed": ("NightlyStale", 37 * HOUR, {NIGHT: "1x450"}),
    "a late night": (None, 30 * HOUR, {NIGHT: "1x450"}),
    "never a night": ("NightlyNeverRan", 37 * HOUR, {NIGHT: "0x450"}),
    "the first day": (None, 20 * HOUR, {NIGHT: "0x450"}),
    "unreadable mailboxes": ("NightlyFailures", 5, {"milterd_nightly_failures": "0 2"}),
    "more spam": ("SpamShareJumped", 8 * DAY, {HAM: "0+10x2400", SPAM: "0+5x2200 11100+100x200"}),
    "no more spam": ("SpamShareJumped", 8 * DAY, {HAM: "0+10x2400", SPAM: "0+10x2200 22000x200"}),
    "steady spam": (None, 8 * DAY, {HAM: "0+10x2400", SPAM: "0+50x2400"}),
    "too little mail to tell": (None, 8 * DAY, {HAM: "0+1x2400", SPAM: "0x2200 0+1x200"}),
    "more corrections": ("CorrectionsJumped", 8 * DAY, {**OPEN, RESCUES: "0+0.1x2200 400x200"}),
    "steady corrections": (None, 8 * DAY, {**OPEN, RESCUES: "0+1x2400"}),
    "corrections in the first week": (None, 2 * DAY, {**OPEN, RESCUES: "0+1x600"}),
    "many rescues": ("WantedMailFlagged", 40, {RESCUED: "12x9", WANTED: "1000x9"}),
    "few rescues": (None, 40, {RESCUED: "12x9", WANTED: "10000x9"}),
    "two rescues on a tiny site": (None, 40, {RESCUED: "2x9", WANTED: "20x9"}),
    "much spam missed": ("SpamMissed", 40, {MISSED: "150x9", UNWANTED: "1000x9"}),
    "some spam missed": (None, 40, {MISSED: "50x9", UNWANTED: "1000x9"}),
    "no history": ("HistoryDropped", 30, {"milterd_history_dropped_total": "0+1x6"}),
    "disk nearly full": ("DiskLow", 20, {FREE: "4x4", SIZE: "100x4"}),
    "no room for a copy": ("DiskLow", 20, {FREE: "30x4", SIZE: "100x4", "milterd_store_bytes": "40x4"}),
    "room enough": (None, 20, {FREE: "30x4", SIZE: "100x4", "milterd_store_bytes": "20x4"}),
}


def labelled(series):
    name, _, labels = series.rstrip("}").partition("{")
    return f'{name}{{job="milterd",instance="mx",{labels}}}'


@pytest.mark.parametrize("case", CASES)
def test_alert(case, tmp_path):
    alert, minute, series = CASES[case]
    firing = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": f'{{alertname="Milterd{alert}"}}', "value": 1}] if alert else [],
    }
    inputs = [{"series": labelled(name), "values": text} for name, text in {"up": "1x2400", **series}.items()]
    test = {"interval": "5m", "input_series": inputs, "promql_expr_test": [firing]}
    every = "5m" if minute < DAY else "1h"
    suite = tmp_path / "suite.json"
    suite.write_text(json.dumps({"rule_files": [str(RULES)], "evaluation_interval": every, "tests": [test]}))
    command = [require_program("promtool", "apt install prometheus"), "test", "rules", suite]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_case_in_which_it_fires():
    assert set(re.findall(r"alert: Milterd(\w+)", RULES.read_text())) == {c[0] for c in CASES.values()} - {
        None
    }

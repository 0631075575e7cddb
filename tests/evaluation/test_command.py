import json
import re
import subprocess
import sys

import pytest

from milterd.evaluation.filters import NAMES
from tests.evaluation import samples
from tests.servers.milterd import run_milterd

WITHOUT_EXTRA = (
    "import sys; sys.modules.update(sklearn=None, scipy=None, matplotlib=None, jinja2=None)\n"
    "from milterd.__main__ import main; main()"
)


@pytest.fixture
def split(tmp_path):
    tests = [samples.svmlight(tmp_path / f"<u{n}>.tf", 30, 100 * n) for n in (1, 2)]
    return ["--train", samples.svmlight(tmp_path / "train.tf", 60), "--test", *tests]


def records(*arguments):
    return [json.loads(line) for line in run_milterd("evaluate", "--json", *arguments).stdout.splitlines()]


def test_every_method_gives_a_line_for_each_test_file(split, tmp_path):
    lines = records(*split, "--store", tmp_path / "store", "--method", *NAMES)
    assert [(line["method"], line["test"]) for line in lines] == [(m, t) for m in NAMES for t in split[3:]]
    assert min(line["auc"] for line in lines) > 95
    assert min(line["accuracy"] for line in lines if line["method"] != "default") > 90
    assert not (tmp_path / "store").exists()


def test_a_test_file_of_one_class_has_no_auc(split, tmp_path):
    (line,) = records("--method", "pssf2", *split[:3], samples.write(tmp_path / "one.tf", "1 5:1\n"))
    assert (line["auc"], line["messages"]) == (None, 1)


def test_term_selection_reaches_the_method(split):
    assert {line["auc"] for line in records("--method", "dtwc", "--min-difference", "0.99", *split)} == {50}


def test_the_served_methods_need_no_extra_and_the_rest_say_how_to_get_it(split, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", WITHOUT_EXTRA, "evaluate", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert run(*split, "--method", "default", "dtwc", "pssf1", "pssf2", "ilm").stdout.count("\nmean ") == 5
    for arguments in (
        [*split, "--method", "svm"],
        [*split, "--html", tmp_path / "x"],
        ["--papers", tmp_path],
    ):
        assert "pip install 'milterd[evaluate]'" in run(*arguments).stderr


def test_the_page_has_its_plots_and_shows_file_names_as_text(split, tmp_path):
    run_milterd("evaluate", *split, "--method", "pssf2", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 3
    assert "published: ECML-B" in page
    assert "&lt;u1&gt;" in page
    assert "<u1>" not in page


def test_own_mail_is_compared_with_the_filter_that_tagged_it(tmp_path):
    def tag(is_spam, number):
        is_wrong = number in (5, 110, 111) or (is_spam and number == 112)  # number 5 goes to training
        return f"X-Spam-Status: {'Yes' if is_spam != is_wrong else 'No'}\n"

    folder = samples.ham_and_spam(
        tmp_path, 120, headers=lambda *message: _received(message[1]) + tag(*message)
    )
    arguments = ["--method", "dtwc", "--ham", folder / "ham", "--spam", folder / "spam"]
    (line,) = records(*arguments)
    assert (line["compared"], line["other_ham_flagged"], line["other_spam_missed"]) == (140, 2, 3)
    assert (line["other_alone_wrong"], line["milterd_alone_wrong"]) == (5, 0)
    assert re.search(r"spam/0112.eml +spam +ham +spam\n", run_milterd("evaluate", *arguments).stdout)


def _received(number):
    return f"Received: by mx.example.com; 1 Jan 2020 {number // 60:02}:{number % 60:02} +0000\n"


@pytest.mark.parametrize("feedback", [[], ["--feedback"]])
def test_a_small_replay_starts_from_the_starter_as_a_new_site_would(tmp_path, feedback):
    (line,) = records("--replay", samples.ham_and_spam(tmp_path, 10), *feedback)
    assert (line["method"], line["messages"]) == ("default", 10)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--train train.tf", "name the mail with"),
        ("--train train.tf --test train.tf --feedback", "--feedback does not go with --train"),
        ("--train train.tf --test mail", "has text and train.tf has word numbers"),
        ("--train train.tf --test gone.tf", "gone.tf: No such file"),
        ("--train train.tf --test train.tf --html gone/page.html", "cannot write gone/page.html"),
        ("--train train.tf --test train.tf --method dtwc --min-ratio 0", "from 1 up"),
        ("--train train.tf --test train.tf --min-ratio 2", "apply only to dtwc"),
        ("--train blank.tf --test train.tf --method nb", "the training messages have no words"),
        ("--replay train.tf", "keeps no order of arrival"),
        ("--replay mail --method ilm", "2 ham and 2 spam are too few to train ilm"),
        ("--papers mail", "has no genspam/"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, complaint):
    samples.svmlight(tmp_path / "train.tf", 4)
    samples.write(tmp_path / "blank.tf", "1\n1\n-1\n-1\n")
    samples.ham_and_spam(tmp_path / "mail", 4)
    result = run_milterd("evaluate", *arguments.split(), check=False, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert complaint in result.stderr


def test_one_command_makes_every_table(tmp_path):
    for n, name in enumerate(("train", "u00", "u01")):
        samples.svmlight(tmp_path / f"ecml-b/{name}.tf", 50, 100 * n)
    for n, name in enumerate(("spamassassin/old", "enron1", "enron3")):
        samples.ham_and_spam(tmp_path / name, 60, 100 * n)
    for n, (name, suffix) in enumerate((("train-subset", "txt"), ("adapt", "ems"), ("test", "ems"))):
        samples.genspam(tmp_path / "genspam" / name, suffix, 50, 100 * n)
    for name in ("pu1", "pu2"):
        samples.pu(tmp_path / name)
    rows = records("--papers", tmp_path, "--markdown", tmp_path / "r.md", "--html", tmp_path / "r.html")
    titles = list(dict.fromkeys(row["table"] for row in rows))
    assert len(titles) == 15
    assert re.findall("^## (.*)", (tmp_path / "r.md").read_text(), re.MULTILINE) == titles
    assert (tmp_path / "r.html").read_text().count("<svg") == 10
    assert (rows[0]["method"], rows[0]["AUC"], rows[0]["AUC (paper)"]) == ("dtwc", 100, 82.29)

"""What administrators mistype must cost no data, and must not pass in silence."""

import gzip
import os

import pytest

from milterd.core.evidence import Evidence
from milterd.core.settings import Settings
from tests.history.samples import entry, write
from tests.sites import ANN, BOB, FLAGGED, mbox_of, message, messages

SPAM = message("pills", 900)


def with_aliases(site, table):
    (site.path / "virtual").write_text(table)
    site.config.write_text('addresses.alias_file = "virtual"')


@pytest.mark.parametrize("alias", [ANN, "@example.com"])
def test_forgetting_a_user_whose_address_now_leads_to_a_colleague(site, alias):
    for user in (ANN, BOB):
        site.train(spam=[SPAM], user=user)
    with_aliases(site, f"{alias} {BOB}")
    assert "forgot the user" in site.run("forget", "--user", ANN, "--yes")
    assert f"only an alias of {BOB}" in site.refusal("forget", "--user", ANN, "--yes")
    assert site.evidence(ANN, SPAM) + site.evidence(BOB, SPAM) == [None, Evidence.TAUGHT_SPAM]


def test_a_mistyped_address_does_not_roll_back_the_catch_all(site):
    site.train(spam=[SPAM], user=BOB)
    with_aliases(site, f"@example.com {BOB}\nsales@example.com {BOB}")
    assert "catch-all" in site.refusal("rollback", "--user", "anm@example.com")
    assert site.run("rollback", "--user", "sales@example.com").startswith(f"{BOB}: back")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--user", ""),
        ("--user", "@example.com"),
        ("--user", f"{ANN},{BOB}"),
        ("--store", ""),
        ("--config", ""),
    ],
)
def test_an_option_that_names_nothing_or_too_much_is_refused(site, option, value):
    done = site.attempt("rollback", option, value)
    assert (done.status, f"argument {option}:" in done.err) == (2, True)


def test_an_address_may_come_with_its_name(site):
    site.train(spam=[SPAM], user=f"Smith, Ann <{ANN}>")
    assert site.evidence(ANN, SPAM) == [Evidence.TAUGHT_SPAM]


def test_a_user_without_a_domain_is_pointed_out(site):
    assert "no domain" in site.attempt("allow", "--user", "ann", "shop.example").err
    site.config.write_text('addresses.default_domain = "example.com"')
    assert not site.attempt("allow", "--user", "ann", "shop.example").err


def test_a_list_without_import_is_not_taken_for_a_domain(site):
    for name in ("partners.txt", "example.org"):
        (site.path / name).write_text("shop.example")
    there = {"prepare": lambda: os.chdir(site.path)}
    assert "--import" in site.refusal("allow", "partners.txt", **there)
    assert "allowed example.org" in site.run("allow", "example.org", **there)


def test_junk_is_not_taken_for_a_whole_mailbox(site):
    box = site.maildir(ANN)
    box.add(FLAGGED + SPAM, ".Junk", "S")
    site.night()
    assert "one folder" in site.refusal("personalize", "--user", ANN, box.path / ".Junk")
    assert site.evidence(ANN, SPAM) == [Evidence.FILTERED]
    site.run("personalize", "--user", "spam@example.com", box.path.rename(site.path / "spam"))


@pytest.mark.parametrize("end", ["%n", "%d/%n", "%d/%n/Maildir/cur", "%d/%n/Maildir"])
def test_a_template_that_ends_above_or_below_the_maildir_is_pointed_out(site, end):
    site.maildir(ANN).fill(messages("hobby", 2), flags="S")
    done = site.attempt("personalize", "--all", "--maildirs", f"{site.path}/mail/{end}")
    assert ("has no inbox" in done.err) != end.endswith("Maildir")


@pytest.mark.parametrize("template", ["vmail/%d/%n", "maildir:~/%n"])
def test_setup_takes_only_a_template_that_the_service_could_use(site, template):
    assert "starts with /" in site.refusal("setup", "--root", site.path / "root", "--maildirs", template)


def test_a_backup_is_no_store_and_a_compressed_one_must_be_unpacked(site):
    site.run("backup", backup := site.path / "backup")
    assert "a store is a directory" in site.refusal("status", "--store", backup)
    backup.write_bytes(gzip.compress(backup.read_bytes()))
    assert "unpack it" in site.refusal("restore", backup)


def test_a_search_that_cannot_match_does_not_pass_for_mail_that_never_came(site):
    write(Settings(store=str(site.store)), entry(queue_id="4Xk"))
    for search in (("--sender", "*@supplier.example"), ("--domain", "example.com."), ("--id", "4Xk:")):
        assert ANN in site.run("history", *search)
    assert "whole address" in site.attempt("history", "--sender", "supplier").err
    assert "--user" in site.refusal("history", "--domain", ANN)
    assert "its start" in site.refusal("history", "--since", "today", "--until", "today")


@pytest.mark.parametrize("command", ["check", "status", "rules", "history", "report"])
def test_reading_a_mistyped_store_says_so_and_makes_none(site, command):
    more = {"check": [site.files([SPAM] * 250)], "report": ["--output", "-"]}.get(command, [])
    done = site.attempt(command, "--store", typo := site.path / "stroe", *more)
    assert (done.status, done.err.count(f"no store in {typo}"), typo.exists()) == (0, 1, False)
    assert not site.attempt(command, *more).err.count("no store")


def test_making_a_store_is_pointed_out_once(site):
    for number, words in enumerate((["allow", "shop.example"], site.training(spam=[SPAM]))):
        errors = [site.attempt(*words, "--store", site.path / str(number)).err for _ in range(2)]
        assert [each.count("makes a new one") for each in errors] == [1, 0]


@pytest.mark.parametrize("is_expanded", [False, True])
def test_a_directory_of_mboxes_teaches_each_class_only_its_own_folders(site, is_expanded):
    (top := site.path / "folders").mkdir()
    raws = messages("hobby", 4)
    for name, raw in zip(("Inbox", "Projects", "Junk", "Trash"), raws, strict=True):
        (top / name).write_bytes(mbox_of([raw]))
    paths = sorted(top.iterdir()) if is_expanded else [top]
    assert "left out Junk, Trash" in site.attempt("train", "--user", ANN, "--ham", *paths).err
    assert "left out Inbox, Projects, Trash" in site.attempt("train", "--user", ANN, "--spam", *paths).err
    assert site.evidence(ANN, *raws) == [*[Evidence.TAUGHT_HAM] * 2, Evidence.TAUGHT_SPAM, None]
    site.run("train", "--user", ANN, "--ham", top / "Trash")
    assert site.evidence(ANN, raws[3]) == [Evidence.TAUGHT_HAM]


def test_an_inbox_that_is_taught_as_spam_is_pointed_out(site):
    (box := site.maildir(ANN)).add(SPAM)
    assert not site.attempt("train", "--spam", box.path).err
    box.add(SPAM, ".Junk")
    assert f"its Junk folder is {box.path}/.Junk" in site.attempt("train", "--spam", box.path).err

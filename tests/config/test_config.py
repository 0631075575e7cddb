import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milterd import config
from milterd.config.aliases import parse_aliases
from milterd.config.values import all_places
from milterd.core.addresses import mailbox_of, only_forwards, policy_name_of
from milterd.core.errors import MilterdError
from milterd.core.policy import policy_of
from milterd.core.settings import Policy, Settings, Trust

SHIPPED = (Path(__file__).parents[2] / "conf/milterd.toml").read_text()


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in ("MILTERD_STORE", "MILTERD_HUB"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(config, "DEFAULT_CONFIG", str(tmp_path / "milterd.toml"))

    def load(text, store=None, encoding="utf-8"):
        (tmp_path / "milterd.toml").write_bytes(text.encode(encoding))
        return config.load_settings(None, store)

    return load


def test_the_shipped_file_shows_the_real_defaults(load):
    assert load(re.sub(r"(?m)^#(?=\w)", "", SHIPPED)) == Settings()


def test_the_shipped_file_names_every_setting_and_its_examples_load(load, tmp_path):
    (tmp_path / "virtual").write_text("")
    text = re.sub(r"(?m)^#(?=\w)|^# Example: |^#   ", "", SHIPPED).replace("/etc/postfix/", "")
    document = tomllib.loads(text)
    for *tables, key in all_places():
        assert key in (document[tables[0]] if tables else document)
    assert policy_of("postmaster@example.com", load(text)) == Policy(
        flag_at=0.99, reject_at=None, subject_tag="[SPAM]"
    )


def test_command_line_beats_environment_beats_file(load, monkeypatch, tmp_path):
    text = 'store = "models"\nhub = "postgresql://file"'
    assert load(text)[:2] == (str(tmp_path / "models"), "postgresql://file")
    monkeypatch.setenv("MILTERD_STORE", "/environment")
    monkeypatch.setenv("MILTERD_HUB", "postgresql://environment")
    assert load(text)[:2] == ("/environment", "postgresql://environment")
    assert load(text, store="/argument").store == "/argument"


@pytest.mark.parametrize(
    ("uid", "usable", "state", "store"),
    [
        (0, False, "/state", "/var/lib/milterd"),
        (1000, True, "/state", "/var/lib/milterd"),
        (1000, False, "/state", "/state/milterd"),
        (1000, False, "", "/home/ann/.local/state/milterd"),
    ],
)
def test_default_store(load, monkeypatch, uid, usable, state, store):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    monkeypatch.setattr(os, "access", lambda *_: usable)
    monkeypatch.setenv("XDG_STATE_HOME", state)
    monkeypatch.setenv("HOME", "/home/ann")
    assert load("").store == store


def test_an_account_is_told_that_it_does_not_use_the_sites_store(load, monkeypatch, capsys):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(os.path, "isdir", lambda _: True)
    for text, store, is_told in (("", None, True), ("", "mine", False), ('store = "mine"', None, False)):
        load(text, store)
        assert ("run as root" in capsys.readouterr().err) == is_told


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# flagat\n[policy]\n\nflagat = 0.5", r"line 4: policy.flagat: unknown .* name is flag_at"),
        ("[Listen]", "line 1: Listen: unknown .* name is listen"),
        ("[policyfor.x]", "name is policy_for"),
        ("reject_at = 0.99", r"line 1: reject_at: .* under \[policy\]"),
        ('[learning]\nstore = "x"', "line 2: learning.store: .* above the first"),
        ("[policy]\nflag_at = 5.0", "line 2: policy.flag_at: must be a probability"),
        ("[policy]\nflag_at = nan", "must be a probability"),
        ("[policy]\nreject_at = 0.5", "line 2: policy.reject_at: .* below flag_at"),
        ("[listen]\nworkers = true", "must be a whole number"),
        ('[listen]\nmilter = "8895"', "HOST:PORT"),
        ('[listen]\nmilter = "localhost:88950"', "HOST:PORT"),
        ('score_authenticated = "no"', "true or false"),
        ('header_prefix = "X: y\\r\\nBcc"', "a header name"),
        ('method = "pssf-2"', "line 1: method: .* name is pssf2"),
        ("policy = 3", "must be a table"),
        ('[mailboxes]\nsent = ["a",\n"b"]\njunk = [\n"a",\n3]\n', "line 4: mailboxes.junk: must be text"),
        ('[mailboxes]\njunk = "Junk"', "must be a list"),
        ('\n[addresses]\nalias_file = "none"', "line 3: addresses.alias_file: .*/none: No such file"),
        ("[policy_for.example.com]\nenabled = false", "line 1: policy_for.example: name .* in quotes"),
        ('[policy_for."*.example.com"]', "no patterns"),
        ('[policy_for."a@b.c"]\nenable = false', r'line 2: policy_for."a@b.c".enable: .* is enabled'),
        ('[policy_for."a@b.c"]\n[policy_for."A+x@b.c"]', "line 2: .* means a@b.c, and so does"),
        ('[policy]\nreject_at = 0.95\n[policy_for."b.c"]\nflag_at = 0.99', "line 3: .* below flag_at"),
        ('forwarded_spam = "hold"', r"line 1: forwarded_spam: .* under \[trust\]"),
        ("\npolicy = { flagat = 0.5 }", "line 2: policy.flagat"),
        ('[policy_for]\n"a.b" . flag_at = 0.5\n"\\u0062.c".flagat = 1', 'line 3: policy_for."b.c".flagat'),
        ("\nstore = /var/x", 'not valid TOML: .*line 2.*text goes in "quotes"'),
        ("store = \u201c/var/x\u201d", "line 1.*left double quotation mark is not allowed"),
        ('store =\xa0"/var/x"', "line 1.*no-break space is not allowed"),
        ("[policy]\n[listen]\n[policy]\n", "line 3.*under the first such"),
        ("store = ", "not valid TOML: .*end of document"),
        ('[policy]\nflag_at = "0.5"', "must be a probability .*, without quotes"),
    ],
)
def test_a_mistake_is_refused_with_its_place(load, text, expected):
    with pytest.raises(MilterdError, match=f"milterd.toml.*{expected}"):
        load(text)


@pytest.mark.parametrize("text", ['hub = "pg://u:hunter2@h"', "hub = pg://u:hunter2@h", 'hub = ["hunter2"]'])
def test_no_error_shows_the_password(load, text):
    with pytest.raises(MilterdError) as error:
        load(text)
    assert "hunter2" not in str(error.value)


def test_a_file_from_a_windows_editor(load):
    assert load("[policy]\r\nflag_at = 0.5\r\n", encoding="utf-8-sig").policy.flag_at == 0.5
    with pytest.raises(MilterdError, match="save it as UTF-8"):
        load("[policy]", encoding="utf-16")


def test_policy_keys_follow_the_address_rule(load, tmp_path):
    (tmp_path / "virtual").write_text("Sales@Example.com bob@example.com")
    loaded = load("""
        policy.reject_at = 0.999
        addresses = { default_domain = "example.com", alias_file = "virtual" }
        [policy_for]
        "EXAMPLE.com" = { flag_at = 0.8 }
        "@example.org" = { enabled = false }
        "Ann+lists" = { reject_at = false }
        "sales@example.com" = { flag_at = 0.95 }
    """)
    assert policy_of("ann@example.com", loaded) == Policy(True, 0.8, None)
    assert policy_of("bob@example.com", loaded) == Policy(True, 0.95, 0.999)
    assert policy_of("ann@example.org", loaded) == Policy(False, 0.9, 0.999)


def test_aliases():
    table = """# a comment
example.com     anything
Sales@example.com
  # inside an entry

    Bob@example.com
sales@example.com second@example.com
team@example.com ann@example.com,
\tbob@example.com
bob@example.com bob@example.com, archive@example.com
@example.com    rest@example.org
@old.example    @example.com
"""
    loaded = Settings(aliases=parse_aliases(table.encode(), "virtual", pytest.fail))
    assert mailbox_of("SALES+x@old.example", loaded) == "bob@example.com"
    assert mailbox_of("team@example.com", loaded) == "team@example.com"
    assert mailbox_of("other@example.com", loaded) == "rest@example.org"


def test_a_bare_key_is_for_the_default_domain_and_logins_only():
    loaded = Settings(aliases={"info": "ann"})
    assert [mailbox_of(to, loaded) for to in ("info", "info@example.com")] == ["ann", "info@example.com"]
    loaded = loaded._replace(addresses=loaded.addresses._replace(default_domain="Example.com"))
    assert {mailbox_of(to, loaded) for to in ("info", "info+x@example.com")} == {"ann@example.com"}
    assert mailbox_of("info@example.org", loaded) == "info@example.org"


@pytest.mark.parametrize("line", ["lonely@example.com", "postmaster: root", "/^a.*/ b", ",", "e\0 \0f"])
def test_a_line_that_postmap_only_warns_of_is_skipped_with_a_warning(line):
    warnings, table = [], f"# Grüße\r\na b\r\n{line}\r\nc d".encode("latin-1")
    assert parse_aliases(table, "virtual", warnings.append) == {"a": "b", "c": "d"}
    assert [warning.partition(": not")[0] for warning in warnings] == ["virtual: skipped line 3"]


def test_aliases_come_from_a_command_too_and_its_failure_is_a_warning(load, tmp_path, capsys):
    (tmp_path / "virtual").write_text("a file")
    text = '[addresses]\nalias_file = "virtual"\nalias_command = ["sh", "-c", "%s", "hunter2"]'
    assert load(text % "echo a command; echo b command").aliases == {"a": "file", "b": "command"}
    assert load(text % "echo b half; echo no database >&2; exit 3").aliases == {"a": "file"}
    warning = capsys.readouterr().err
    assert "sh failed: status 3 no database" in warning
    assert "hunter2" not in warning
    with pytest.raises(MilterdError, match="status 3"):
        config.load_settings(None, None, strict=True)


@pytest.mark.parametrize("key", ["Bücher.example", "xn--bcher-kva.example", "bu\u0308cher.example"])
def test_a_policy_covers_both_spellings_of_a_domain(load, key):
    loaded = load(f'[policy_for]\n"{key}".flag_at = 0.5\n"ann@{key}".enabled = false')
    for domain in ("BÜCHER.example", "xn--bcher-kva.example"):
        assert policy_of(policy_name_of(f"ann@{domain}", loaded), loaded) == Policy(False, 0.5)


def test_an_address_under_a_catch_all_has_its_own_policy(load, tmp_path):
    (tmp_path / "virtual").write_text("@example.com all@example.org")
    loaded = load("""
        addresses.alias_file = "virtual"
        policy_for."abuse@example.com".enabled = false
        policy_for."all@example.org".flag_at = 0.5
    """)
    policies = [
        policy_of(policy_name_of(to, loaded), loaded)
        for to in ("Abuse+x@example.com", "other@example.com", "all@example.org")
    ]
    assert policies == [Policy(False, 0.5), Policy(True, 0.5), Policy(True, 0.5)]


def test_an_alias_forwards_only_if_every_target_is_outside():
    table = b"""
out@example.com a@example.net
both@example.com out@example.com, b@example.net
copy@example.com copy@example.com, a@example.net
team@example.com both@example.com, ann@mail.example.com"""
    loaded = Settings(aliases=parse_aliases(table, "", pytest.fail), trust=Trust(domains=("example.com",)))
    names = ("out", "both", "copy", "team", "ann")
    assert [name for name in names if only_forwards(f"{name}@example.com", loaded)] == ["out", "both"]


WORDS = st.text("abc@.+", min_size=1, max_size=6)


@settings(derandomize=True, max_examples=50)
@given(st.dictionaries(WORDS, WORDS), st.sampled_from([" ", "\t", "\n ", "\r ", "\n\n# note\n\t"]))
def test_layout_does_not_change_an_alias_table(aliases, gap):
    table = "\n".join(key.upper() + gap + to for key, to in aliases.items())
    assert parse_aliases(table.encode(), "", pytest.fail) == aliases


def test_without_a_file_nothing_is_imported():
    script = """
import os, sys, milterd.core.settings
before = set(sys.modules)
from milterd import config
config.DEFAULT_CONFIG = ""
config.load_settings(None, None)
print(*set(sys.modules) - before)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "milterd.config\n"


@pytest.mark.parametrize(
    ("key", "typed", "clean"),
    [
        ("trust.domains", '["a.com,b.com", " @c.com; *.d.com."]', '["a.com", "b.com", "c.com", "d.com"]'),
        ("trust.networks", '["192.0.2.0/24, 2001:db8::1"]', '["192.0.2.0/24", "2001:db8::1"]'),
        ("addresses.local_domains", '["a.com, localhost"]', '["a.com", "localhost"]'),
        ("imap.users", '["ann@a.com, bob@a.com"]', '["ann@a.com", "bob@a.com"]'),
        ("mailboxes.template", '"maildir:/v/%d/%n:LAYOUT=fs:INDEX=/i/%u:UTF-8"', '"/v/%d/%n"'),
    ],
)
def test_a_value_as_people_type_it(load, key, typed, clean):
    assert load(f"{key} = {typed}") == load(f"{key} = {clean}")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('addresses.default_domain = "a.com,b.com"', "one domain"),
        ('addresses.local_domains = ["*.a.com"]', "one domain"),
        ('trust.domains = [","]', "one domain"),
        ('mailboxes.template = "var/vmail/%d/%n"', "starts with /"),
        ('mailboxes.template = "mdbox:/var/vmail/%d/%n"', "starts with /"),
    ],
)
def test_a_value_that_could_never_match_is_refused(load, line, cause):
    with pytest.raises(MilterdError, match=cause):
        load(line)


def test_every_relative_path_starts_at_the_configs_directory(load, tmp_path):
    (tmp_path / "x").write_text("")
    found = load('store = "x"\naddresses.alias_file = "x"\n[imap]\npassword_file = "x"\nca_file = "x"')
    paths = {found.store, found.addresses.alias_file, found.imap.password_file, found.imap.ca_file}
    assert paths == {str(tmp_path / "x")}

"""Uses each library once. CI also runs this with the oldest versions that pyproject.toml allows."""

import gzip
import json
import pkgutil
from importlib import import_module

import milterd
from tests.lmtp.peers import Client, NextHop
from tests.servers.milter_client import MilterClient
from tests.sites import ANN, Site, message, messages

PAGE = (
    "From: a@mail.shop.co.uk\nSubject: =?koi8-r?b?8NLJ18XU?=\nContent-Type: text/html; charset=utf-8\n\n"
    '<a href="https://www.bücher.example/">Hello</a><p style="display:none">unseen</p>'
).encode()


def test_every_module_imports():
    names = [each.name for each in pkgutil.walk_packages(milterd.__path__, "milterd.")]
    assert {import_module(name).__name__ for name in names} >= {"milterd.console", "milterd.hub.publisher"}


def test_a_site_learns_serves_and_reports(open_path, start_daemon):
    site, spam = Site(open_path), message("pills", 100)
    site.train(messages("work", 60), list(map(gzip.compress, messages("pills", 60))))
    site.maildir(ANN).fill(messages("work", 20, 100), flags="RS")
    assert "updated=1" in site.night()
    [seen] = map(json.loads, site.run("read", site.files([PAGE])).splitlines())
    assert (seen["subject"], seen["links"]) == ("Привет", ["www.xn--bcher-kva.example"])
    with NextHop() as hop:
        daemon = start_daemon("--next-hop", hop.address, listeners=("milter", "lmtp"), store=site.store)
        with MilterClient(daemon.address["milter"]) as client:
            assert client.send(spam, [ANN]).header("X-Spam-Flag") == "YES"
        with Client(daemon.address["lmtp"]) as client:
            assert client.send(spam.replace(b"\n", b"\r\n"), ANN) == ["250"]
    assert daemon.metric("milterd_messages_total", verdict="spam") == 2
    assert "<html" in site.run("report", "--output", "-")
    assert "wrote" in site.run("backup", open_path / "backup.mdb")
    assert "wrote" in site.run("man", open_path / "man")

"""A real Prometheus, with the shipped files, scrapes the daemon under load."""

import json
import math
import random
import re
from http.client import HTTPConnection
from urllib.parse import urlencode

from tests.made_up_site import make_site, message
from tests.servers.milter_client import MilterClient
from tests.servers.process import ROOT, Process, free_address, require_program

DASHBOARD = json.loads((ROOT / "conf/grafana/milterd.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
VARIABLES = {"$instance": ".*", "$__rate_interval": "1m", "$__range": "1h"}


def values(address, query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    connection = HTTPConnection(address, timeout=30)
    connection.request("GET", "/api/v1/query?" + urlencode({"query": query}))
    with connection.getresponse() as reply:
        assert reply.status in (200, 503), (query, reply.read())  # 503 while it starts
        found = json.load(reply)["data"]["result"] if reply.status == 200 else []
    connection.close()
    return [number for series in found if math.isfinite(number := float(series["value"][1]))]


def test_every_query_returns_data(open_path, start_daemon):
    program, address = require_program("prometheus", "apt install prometheus"), free_address()
    template = make_site(open_path)
    daemon = start_daemon()
    daemon.run("personalize", "--all", "--maildirs", template)
    scrape = (ROOT / "conf/prometheus/scrape.yml").read_text().replace("/etc/milterd", str(ROOT / "conf"))
    scrape = scrape.replace("127.0.0.1:9895", daemon.address["metrics"])
    (open_path / "prometheus.yml").write_text(scrape + "global: {scrape_interval: 250ms}\n")
    command = [
        program,
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    chance = random.Random(1)
    with (
        Process(command, open_path / "prometheus.log", cwd=open_path) as prometheus,
        MilterClient(daemon.address["milter"]) as client,
    ):

        def scraped_under_load():
            for number in range(30):
                client.send(message(chance, number % 2), [f"user{number % 3}@example.com"])
            return values(address, "count_over_time(milterd_build_info[1m]) >= 6")

        prometheus.wait_for_listener(address)
        prometheus.wait_until(scraped_under_load, "six scrapes")
        assert [query for query in QUERIES if not values(address, query)] == []
        shown = {
            panel["title"]: values(address, panel["targets"][0]["expr"]) for panel in DASHBOARD["panels"]
        }
        assert 0.6 < shown["Scored personally"][0] < 0.75
        assert 0.3 < shown["Spam"][0] < 0.7
        assert shown["Unscored by a fault"] == [0]

        rules = (ROOT / "conf/prometheus/alerts.yml").read_text()
        selectors = set(re.findall(r"(?<![:\w])milterd_\w+(?:\{.*?\})?", rules))
        assert [selector for selector in selectors if not values(address, selector)] == []

"""A month of generated mail, judged by the real filter, for looking at the console.

python -m tests.console.demo DIR     builds the site in DIR, and saves a picture of each page there
"""

import random
import sys
import time
from pathlib import Path

from milterd.config import load_settings
from milterd.core.delivery import Client, Delivery, Envelope
from milterd.core.evidence import Evidence
from milterd.history.acts import note_acts
from milterd.history.recorder import Heading, Recorder
from milterd.learning.examples import examples_of
from milterd.learning.learner import Learner
from milterd.scoring.pipeline import judge
from milterd.scoring.reading import read_deliveries
from milterd.store.database import Store
from tests.console.driving import Console, chromium
from tests.made_up_site import DAY, deliver, make_site, message
from tests.servers.milterd import run_milterd

USERS = [f"{name}@example.com" for name in ("accounts", "orders", "reception", "sales", "workshop")]
SENDERS = {
    False: ["billing@supplier.example", "team@partner.example", "dispatch@parcel-service.example"],
    True: ["deals@best-offers.example", "notice@prize-desk.example", "loans@quick-cash.example"],
}


def make_demo(directory, messages=4000):
    template, chance, now = make_site(directory, users=0), random.Random(1), time.time()
    (config := directory / "milterd.toml").write_text(
        f'store = "{directory}/store"\n[history]\nsubjects = true\n'
        f'[mailboxes]\ntemplate = "{template}"\ndoveadm = ["false"]\n'
    )
    settings, acts = load_settings(str(config), None), []
    times = sorted(now - chance.uniform(0, 30) * DAY for _ in range(messages))
    recorder = Recorder(settings, print, print, lambda: int(arrived * 1e9))
    recorder.start()
    with Store(settings.store) as store:
        for number, arrived in enumerate(times):
            user, is_spam = chance.choice(USERS), chance.random() < 0.35
            if not is_spam and time.localtime(arrived).tm_wday > 4 and chance.random() < 0.7:
                continue
            sender = chance.choice(SENDERS[is_spam]).replace("@", f"{chance.randrange(99)}@")
            looks_like_spam = is_spam != (chance.random() < (0.03 if is_spam else 0.01))
            heading = Heading(f"{number}@{sender.partition('@')[2]}", sender)
            raw = f"Message-ID: <{heading.message_id}>\n".encode() + message(
                chance, looks_like_spam, sender=sender
            )
            envelope = Envelope(sender, (user,), f"{chance.getrandbits(40):010X}")
            client = Client(f"192.0.2.{number % 250}", f"mail.{sender.partition('@')[2]}")
            [reading] = read_deliveries([Delivery(raw, envelope, client)], settings)
            [outcome] = judge(store, settings, [reading])
            recorder.add(envelope, client, heading._replace(subject=reading.message.subject), outcome)
            in_junk = outcome.verdict.is_spam
            raw = b"X-Spam-Flag: YES\n" * in_junk + raw
            if in_junk != is_spam and chance.random() < 0.8:
                in_junk = is_spam
                acts.append((user, raw, heading.message_id, is_spam, arrived))
            maildir = directory / "mail/example.com" / user.partition("@")[0]
            deliver(maildir, raw, ".Junk" * in_junk, "S" * (not in_junk), (now - arrived) / DAY)
        recorder.stop()
        for user, raw, message_id, is_spam, arrived in acts:
            evidence = Evidence.JUNKED if is_spam else Evidence.RESCUED
            note_acts(settings, user, [(message_id, evidence, arrived + 600)])
            Learner(store, settings).note_move(user, *examples_of([raw], settings), is_spam)
    run_milterd("personalize", "--config", config, "--all")
    run_milterd("allow", "--config", config, "--domain", "example.com", "supplier.example")
    run_milterd("block", "--config", config, "--user", USERS[0], SENDERS[True][0])
    return config


def take_pictures(directory):
    with Console(directory, "--config", directory / "milterd.toml") as console, chromium() as browser:
        for device, width, scheme in (
            ("desk", 1200, "light"),
            ("phone", 375, "light"),
            ("dark", 1200, "dark"),
        ):
            page = console.visit(browser, viewport={"width": width, "height": 800}, color_scheme=scheme)
            verdict = page.locator("td.lead a").first.get_attribute("href")
            for path in ("/", "/search?since=6h", verdict, f"/mailbox?user={USERS[0]}", "/rules"):
                page.goto(path)
                name = path[1:].partition("?")[0].partition("/")[0] or "overview"
                page.screenshot(path=directory / f"{name}-{device}.png", full_page=True)


if __name__ == "__main__":
    site = Path(sys.argv[1]).absolute()
    if not (site / "milterd.toml").exists():
        make_demo(site)
    take_pictures(site)

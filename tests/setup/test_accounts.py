"""The units' commands under the units' account and capabilities, with `nobody` for `milterd`."""

import re
import shutil
import subprocess

import pytest

from tests.made_up_site import make_site
from tests.servers.milterd import MILTERD, run_milterd
from tests.servers.process import ROOT, require, require_program, require_root


def as_unit(name, *arguments):
    unit = (ROOT / "systemd" / name).read_text()
    granted = "".join(f",+{cap.lower()}" for cap in re.findall(r"AmbientCapabilities=CAP_(\w+)", unit))
    command = [require_program("setpriv", "apt install util-linux"), "--reuid=nobody", "--regid=nogroup"]
    command += [
        "--clear-groups",
        "--no-new-privs",
        f"--inh-caps=-all{granted}",
        f"--ambient-caps=-all{granted}",
    ]
    return subprocess.run([*command, *MILTERD, *arguments], capture_output=True, text=True, cwd="/")


@pytest.fixture
def template(open_path):
    """Root has trained the service's store, and the Maildirs are private to another account."""
    require_root("as another user")
    require(
        not as_unit("milterd.service", "--version").returncode,
        "an install that others can read",
        "chmod o+rX",
    )
    if as_unit("milterd-nightly.service", "--version").returncode:
        pytest.skip("this container withholds CAP_DAC_READ_SEARCH")
    (open_path / "store").mkdir(0o700)
    shutil.chown(open_path / "store", "nobody")
    template = make_site(open_path)
    subprocess.run(["chmod", "-R", "go=", open_path / "mail"], check=True)
    return template


def test_the_job_reads_maildirs_and_the_daemon_cannot(open_path, template):
    personalize = ("personalize", "--all", "--maildirs", template, "--store", open_path / "store")
    assert "Permission denied" in as_unit("milterd.service", *personalize).stderr
    assert "mailboxes=2" in as_unit("milterd-nightly.service", *personalize).stdout
    for command in ("compact", "rollback"):
        run_milterd(command, "--store", open_path / "store")
    assert (
        "2 with a personal model"
        in as_unit("milterd.service", "status", "--store", open_path / "store").stdout
    )

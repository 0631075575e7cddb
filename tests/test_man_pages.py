import subprocess

from milterd.cli.commands import COMMANDS
from milterd.config.values import all_places
from tests.servers.milterd import run_milterd
from tests.servers.process import require_program


def test_every_command_and_setting_has_its_page(tmp_path):
    def shown(page):
        groff = [require_program("groff", "apt-get install groff-base"), "-man", "-ww", "-Tascii", "-P-cbou"]
        result = subprocess.run(
            [*groff, "-rLL=300n", "-rHY=0", tmp_path / page], capture_output=True, text=True
        )
        assert (result.returncode, result.stderr) == (0, ""), page
        return result.stdout

    run_milterd("man", tmp_path)
    for name, summary in COMMANDS.items():
        assert f"milterd-{name} - {summary}" in shown(f"man8/milterd-{name}.8")
        assert f"milterd-{name}(8)" in shown("man8/milterd.8")
    assert "milterd check --user ann@example.com --explain message.eml" in shown("man8/milterd-check.8")
    config = shown("man5/milterd.toml.5")
    assert [place for place in all_places() if place[-1] not in config] == []

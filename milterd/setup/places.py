"""Where the shipped files are, and where they go."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ and systemd/ inside the package, and a checkout beside it.
SHIPPED = PACKAGE / "data" if (PACKAGE / "data/conf").is_dir() else PACKAGE.parent
CONFIG_DIRECTORY = Path("/etc/milterd")
CONFIG = CONFIG_DIRECTORY / "milterd.toml"

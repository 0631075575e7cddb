"""Imports point inward."""

import ast
from pathlib import Path

import pytest

import milterd

PACKAGE = Path(milterd.__file__).parent
EDGES = {
    "milter",
    "lmtp",
    "spamd",
    "daemon",
    "nightly",
    "hub",
    "evaluation",
    "report",
    "console",
    "setup",
    "doctor",
}


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layers_used_by(layer):
    files = [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]
    return {name.split(".")[1] for file in files for name in imports_of(file) if name.startswith("milterd.")}


def test_the_core_imports_nothing_else_of_ours():
    assert layers_used_by("core") <= {"core", "__version__"}


@pytest.mark.parametrize("layer", sorted({path.stem for path in PACKAGE.glob("[a-z]*")} - {"cli", "data"}))
def test_only_the_commands_import_an_edge(layer):
    assert not layers_used_by(layer) & ((EDGES | {"cli"}) - {layer})

"""The architecture: imports point inward, and the core is pure."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import milterd

PACKAGE = Path(milterd.__file__).parent
EDGES = {"milter", "lmtp", "spamd", "daemon", "nightly", "hub", "evaluation", "setup", "doctor", "console"}
# From the inside out. A room may import only from the rings before its own.
RINGS = [
    {"core"},
    {"store", "config"},
    {"mailboxes", "scoring", "history"},
    {"learning"},
    {"upgrading"},
    {"serving", "admin"},
    EDGES,
    {"cli"},
]
IMPURE_MODULES = {
    *("asyncio", "io", "lmdb", "logging", "mmap", "multiprocessing", "os", "pathlib", "random", "secrets"),
    *(
        "select",
        "shutil",
        "signal",
        "socket",
        "sqlite3",
        "subprocess",
        "sys",
        "tempfile",
        "threading",
        "time",
    ),
}
IMPURE_CALLS = {"open", "print", "input", "now", "today", "utcnow"}


def name_of(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(file): ast.parse(file.read_text()) for file in PACKAGE.rglob("*.py")}


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def modules_in(room):
    return {name: tree for name, tree in MODULES.items() if name.split(".")[1:2] == [room]}


def test_every_module_lies_in_a_room():
    rooms = {name.split(".")[1] for name in MODULES if "." in name} - {"__main__"}
    assert rooms == set().union(*RINGS)


@pytest.mark.parametrize(
    ("ring", "room"), [(n, room) for n, rooms in enumerate(RINGS) for room in sorted(rooms)]
)
def test_imports_point_inward(ring, room):
    allowed = {room}.union(*RINGS[:ring])
    outward = [
        f"{name} imports {used}"
        for name, tree in modules_in(room).items()
        for used in imports_of(tree)
        if used.startswith("milterd.") and used.split(".")[1] not in allowed
    ]
    assert outward == []


def test_no_imports_go_in_a_circle():
    graph = {name: set(imports_of(tree)) & MODULES.keys() for name, tree in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_the_core_touches_no_file_socket_clock_or_chance():
    found = []
    for name, tree in modules_in("core").items():
        found += [(name, used) for used in imports_of(tree) if used.split(".")[0] in IMPURE_MODULES]
        called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
        names = (getattr(function, "id", None) or getattr(function, "attr", None) for function in called)
        found += [(name, each) for each in names if each in IMPURE_CALLS]
    assert found == [
        ("milterd.core.text.domains", "open")
    ]  # the suffix list, a constant that a library ships


def test_the_tests_do_not_import_the_benchmarks():
    files = (PACKAGE.parent / "tests").rglob("*.py")
    trees = {file.name: ast.parse(file.read_text()) for file in files}
    assert [
        name for name, tree in trees.items() if "bench" in {x.split(".")[0] for x in imports_of(tree)}
    ] == []

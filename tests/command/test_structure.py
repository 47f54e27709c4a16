import graphlib
import re
from pathlib import Path

CLI = Path(__file__).resolve().parents[2] / "cli"
FOLDERS = [
    "support",
    "system",
    "containers",
    "weights",
    "models",
    "statistics",
    "layouts",
    "plan",
    "run",
    "cli",
]


def test_includes_point_down_and_never_in_a_circle():
    """A source file and its header count as one."""
    uses = {}
    for path in CLI.rglob("*.[ch]"):
        for name in re.findall(r'#include "(.*\.h)"', path.read_text()):
            used = (CLI if "/" in name else path.parent) / name
            if used.exists() and used.with_suffix("") != path.with_suffix(""):
                assert FOLDERS.index(used.parent.name) <= FOLDERS.index(path.parent.name), path
                uses.setdefault(path.with_suffix(""), set()).add(used.with_suffix(""))
    assert len([*graphlib.TopologicalSorter(uses).static_order()]) > 30

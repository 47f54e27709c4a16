"""Includes and imports point one way."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# Each folder, and the others that its files may include.
CLI = [
    "support",
    "support/system",
    "containers",
    "weights",
    "models",
    "statistics",
    "layouts",
    "engines",
    "plan",
    "card",
    "run",
    ".",
]
SIMD = ["core", "simd", "simd/fast"]
ALLOWED = {
    "cli": {folder: CLI[:i] for i, folder in enumerate(CLI)},
    "src": {
        "core": [],
        "system": ["core"],
        "scalar": ["core"],
        "simd": ["core"],
        "simd/fast": ["core", "simd"],
        "x86": SIMD,
        "avx2": [*SIMD, "x86"],
        "avx512": [*SIMD, "x86", "scalar"],
        "neon": SIMD,
        "driver": ["core", "system", "scalar"],
        ".": ["core", "system", "driver"],
    },
}


def assert_no_circle(uses):
    assert len([*graphlib.TopologicalSorter(uses).static_order()]) > 20


@pytest.mark.parametrize("tree", ALLOWED)
def test_includes_point_down_and_never_in_a_circle(tree):
    """A source file and its header count as one."""
    top, uses = ROOT / tree, {}
    for path in top.rglob("*.[ch]"):
        folder = path.parent.relative_to(top).as_posix()
        allowed = [folder, *ALLOWED[tree][folder]]
        for name in re.findall(r'#include "(.*\.h)"', path.read_text()):
            used = (top if "/" in name else path.parent) / name
            if used.exists() and used.with_suffix("") != path.with_suffix(""):
                assert used.parent.relative_to(top).as_posix() in allowed, f"{path}: {name}"
                uses.setdefault(path.with_suffix(""), set()).add(used.with_suffix(""))
    assert_no_circle(uses)


def test_no_code_is_chosen_by_an_include_guard():
    for path in (ROOT / "src").rglob("*.[ch]"):
        text = path.read_text()
        own = re.findall(r"^#define (MXCVT_\w+_H)$", text, re.MULTILINE)
        assert re.findall(r"^#(?:if|elif).*\b(MXCVT_\w+_H)\b", text, re.MULTILINE) == own, path


def test_the_package_imports_in_no_circle():
    """Imports inside functions count too."""
    package, uses = ROOT / "python/mxcvt", {}
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                folder = path.parents[node.level - 1]
                uses.setdefault(path, set()).update(folder / f"{name}.py" for name in names)
    assert_no_circle(uses)

"""Reads the common names in data/, which no entry need repeat, and writes models.json there."""

import json
import textwrap
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parents[2] / "data"
ROLES = "embeddings heads task_heads norms biases decay_rates routers towers_in_any_layout towers"
WIDTH = 120

# An engine's name for a module, and the modules of the checkpoint that it is made of, in order.
Alias = tuple[str, tuple[str, ...]]


@dataclass(frozen=True)
class Common:
    projections: set[str]
    fused: set[Alias]
    containers: set[str]
    roles: set[str]

    def has_role(self, path: tuple[str, ...]) -> bool:
        """Whether the name is that of an embedding, a head, a router, a tower or the like."""
        name = ".".join(path).lower()
        return any(fnmatchcase(f".{name}" if role[0] == "*" else name, role) for role in self.roles)


def read_common() -> Common:
    entries = json.loads((DATA / "common.json").read_text())["common"]

    def listed(*keys: str) -> set[str]:
        return {name for entry in entries for key in keys for name in entry.get(key, [])}

    fused = {
        (name, tuple(parts))
        for entry in entries
        for name, ways in entry.get("fused", {}).items()
        for parts in ([ways] if isinstance(ways[0], str) else ways)
    }
    return Common(listed("projections"), fused, listed("containers"), listed(*ROLES.split()))


def json_text(value: Any, margin: str = "", key: str = "") -> str:
    """On one line where that fits, so that a new release's changes are easy to read."""
    line, inner = json.dumps(value), margin + "  "
    if len(margin + key + line) < WIDTH or isinstance(value, str):
        return key + line
    if isinstance(value, dict):
        members = (inner + json_text(each, inner, f'"{name}": ') for name, each in value.items())
        return key + "{\n" + ",\n".join(members) + f"\n{margin}}}"
    items = textwrap.fill(
        line[1:-1], WIDTH, initial_indent=inner, subsequent_indent=inner, break_on_hyphens=False
    )
    return f"{key}[\n{items}\n{margin}]"


def write_models(models: dict[str, Any], comment: str) -> None:
    content = {"version": 1, "comment": comment, "models": models}
    (DATA / "models.json").write_text(json_text(content) + "\n")


COMMON = read_common()

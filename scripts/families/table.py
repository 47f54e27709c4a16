"""The table's written part, which the derived rows need not repeat."""

import re
from dataclasses import dataclass
from pathlib import Path

MODELS = Path(__file__).resolve().parents[2] / "cli/models"


def words_of(row: str, field: str) -> set[str]:
    strings = re.search(rf'\.{field} =((\s*"[^"]*")+)', row)
    assert strings, field
    return set("".join(re.findall(r'"([^"]*)"', strings[1])).split())


@dataclass(frozen=True)
class Common:
    projections: set[str]
    joined: set[str]
    containers: set[str]
    roles: set[str]

    def has_role(self, path: tuple[str, ...]) -> bool:
        """Whether the name is that of an embedding, a head, a router, a tower or the like."""
        return any(role in f"^.{'.'.join(path)}$".lower() for role in self.roles)


def read_common() -> Common:
    text = (MODELS / "families.c").read_text()
    roles = {word for words in re.findall(r'\{"([^"]*)", "an? ', text) for word in words.split()}
    return Common(
        projections=words_of(text, "projections"),
        joined=words_of(text, "joined"),
        containers=words_of(text, "containers"),
        roles=roles | words_of(text, "towers"),
    )


COMMON = read_common()

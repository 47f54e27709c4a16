"""What the measuring scripts share: tables that they keep up to date in docs/, and charts."""

import importlib.metadata
import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parent.parent
BLUE, ORANGE, GREY = "#1f5fbf", "#e08a1e", "#b4b9c0"
plt.switch_backend("agg")
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def publish(page: str, section: str, text: str) -> None:
    """Prints the text, and puts it between the page's two comments that name the section."""
    print(f"\n{text}\n", flush=True)
    path = ROOT / "docs" / page
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    before, _, after = re.split(f"{start}(.*){end}", path.read_text(), flags=re.DOTALL)
    path.write_text(f"{before}{start}\n{text}\n{end}{after}")


def save_chart(figure: Figure, name: str) -> None:
    figure.savefig(ROOT / "docs" / name, dpi=110, metadata={"Software": None})


def machine() -> str:
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    virtual = "virtual " if "hypervisor" in facts.get("flags", "") else ""
    return f"{name}, {len(os.sched_getaffinity(0))} {virtual}cores, {memory:.0f} GiB"


def release() -> str:
    version = importlib.metadata.version("mxcvt")
    is_later = "\n## Unreleased\n" in (ROOT / "CHANGELOG.md").read_text()
    return f"the code that follows release {version}" if is_later else f"release {version}"


def versions(*packages: str) -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)


def peer_version(package: str) -> str:
    """In the peer's own environment."""
    code = f"import importlib.metadata as m; print(m.version({package!r}))"
    return subprocess.check_output([os.environ["BENCH_PEER_PYTHON"], "-c", code], text=True).strip()

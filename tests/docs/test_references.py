"""The docs name what exists, and all of it."""

import re
from pathlib import Path

import pytest
from command import run

import mxcvt

ROOT = Path(__file__).resolve().parents[2]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in ROOT.glob("docs/*.md") if f"| [{p.name}]" not in readme] == []


def test_the_help_and_the_man_page_have_every_option_and_format():
    flags = re.findall(r'\{"([a-z-]+)", \w+_argument', (ROOT / "cli/options.c").read_text())
    assert len(flags) > 10
    words = {*(f"--{flag}" for flag in flags), *mxcvt.FORMATS, "q8_0"}
    manual = (ROOT / "docs/mxcvt.1").read_text().replace("\\-", "-")
    for text in (run("--help").stdout, manual, run("repack", "-h").stdout + "--help --version"):
        assert [word for word in words if word not in text] == []


def test_the_changelog_has_this_version():
    assert f"\n## {mxcvt.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()

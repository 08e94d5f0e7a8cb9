"""The manual's links lead somewhere, and it keeps up with the commands."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("docs", "results", "models", "examples", "kernels")
PAGES = [*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))]
SOURCE_FOLDERS = (
    "autotune",
    "benchmarks",
    "examples",
    "kernels",
    "notebooks",
    "search_spaces",
    "tools",
    ".ci",
)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_between_pages_has_its_file_and_heading():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    ]
    assert links
    assert [f"{page}: {link}" for page, link in links if not leads_somewhere(link, page.parent, page)] == []


def test_every_page_that_a_source_names_exists():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file()]
    names = [
        (path, name.decode())
        for path in files
        if path.suffix != ".pyc"
        for name in re.findall(rb"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", path.read_bytes())
    ]
    assert names
    assert [f"{path}: {name}" for path, name in names if not leads_somewhere(name, ROOT)] == []


def test_every_flag_of_every_command_is_in_the_manual(cli):
    flag = r"--[a-z][a-z-]+"
    commands = re.findall(r"^  (\w+)  ", cli("--help").out.partition("Commands:")[2], re.MULTILINE)
    offered = {each for command in commands for each in re.findall(flag, cli(command, "--help").out)}
    described = {each for page in (ROOT / "docs").glob("*.md") for each in re.findall(flag, page.read_text())}
    assert "--budget" in offered
    assert offered - described == set()


def test_the_guide_to_timings_shows_what_its_commands_print(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("results").symlink_to(ROOT / "results")
    guide = (ROOT / "docs" / "timings.md").read_text()
    steps = re.findall(r"^\$ autotune (.*?)\n(.*?)(?=^\$|^```|^\.\.\.)", guide, re.MULTILINE | re.DOTALL)
    assert steps
    for command, shown in steps:
        assert cli(*shlex.split(command)).out.split()[: len(shown.split())] == shown.split()

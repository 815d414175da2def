"""Every link between the project's pages, and every page that the source names, leads somewhere."""

import re

import pytest

from tests.support.checks import ROOT

PAGES = sorted(str(page.relative_to(ROOT)) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [
        link for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page))) if ":" not in link
    ]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("name", PAGES)
def test_relative_links_and_anchors_resolve(name):
    assert [link for link in links(ROOT / name) if not resolves(ROOT / name, link)] == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - set(links(ROOT / "README.md")) == {"README.md"}


def test_the_pages_that_the_source_names_exist():
    folders = "resample_ir", "frontend", "passes", "backends", "benchmarks", "examples", "tests"
    source = "".join(file.read_text(encoding="utf-8") for x in folders for file in (ROOT / x).rglob("*.py"))
    assert set(re.findall(r"docs/[\w/-]+\.md", source)) - set(PAGES) == set()

"""Every relative link in the manual points to an existing file and anchor."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def read_prose(page):
    """Return the text of the Markdown file `page` without its fenced code blocks."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`, and its explicit HTML anchors."""
    text = read_prose(page)
    headings = re.findall(r"(?m)^#+ +(.+)", re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text))
    slugs = [re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-") for heading in headings]
    anchors = [f"{slug}-{slugs[:index].count(slug)}" if slug in slugs[:index] else slug for index, slug in enumerate(slugs)]  # fmt: skip
    return anchors + re.findall(r'<a (?:id|name)="([^"]+)"', text)


def find_broken_links(page):
    """Return the relative links in `page` whose file or anchor does not exist."""
    broken_links = []
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", read_prose(page))):
        if re.match(r"\w+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert find_broken_links(page) == []


def test_link_check_reports_missing_files_and_anchors(write_file):
    page = write_file("a.md", "# Setup (`a.py`)\n[1](#setup-apy) [2](a.md#usage) [3](b.md) [4](https://example.org)")
    assert find_broken_links(page) == ["a.md#usage", "b.md"]

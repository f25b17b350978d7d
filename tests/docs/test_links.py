"""Relative links in the README and the manual lead to a file, and to a heading if they name one."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    for block in parse(page):
        for token in block.children or ():
            if target := token.attrs.get("href") or token.attrs.get("src"):
                yield target


def anchors(page):
    """As GitHub makes them from headings. One that is repeated gets -1, -2 and so on."""
    tokens, seen = parse(page), Counter()
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[at + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def is_broken(link, page):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return True
    return bool(url.fragment) and unquote(url.fragment) not in anchors(target)


def broken_links(page):
    return [link for link in links(page) if is_broken(link, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# `a.toml`, again\n\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n## Top\n\n"
        "[good](#top-1) [good](other.md#atoml-again) [good](https://example.com) `[code](no.md)`\n"
        "[bad](#top-2) [bad](other.md#comment) ![bad](gone.png)\n\n"
        "| table |\n|---|\n| [bad](gone.md) |\n"
    )
    assert broken_links(page) == ["#top-2", "other.md#comment", "gone.png", "gone.md"]

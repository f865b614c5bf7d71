import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT

PATTERNS = ("*.md", "docs/**/*.md", "data/**/*.md", "checkpoints/*/README.md")
PAGES = sorted(page for pattern in PATTERNS for page in ROOT.glob(pattern))


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def samples(page):
    """Each Python block, padded so that a traceback gives its line on the page."""
    return [
        "\n" * (token.map[0] + 1) + token.content
        for token in tokens(page)
        if token.type == "fence" and token.info in ("python", "py")
    ]


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    html = "".join(token.content for token in (*tokens(page), *inline) if token.type.startswith("html_"))
    marked = [token.attrs[name] for token in inline for name in ("href", "src") if name in token.attrs]
    return marked + re.findall(r'(?:href|src)="([^"]*)"', html)


def anchors(page):
    """As GitHub names them."""
    parsed, seen = tokens(page), Counter()
    for heading in (parsed[place + 1] for place, token in enumerate(parsed) if token.type == "heading_open"):
        text = "".join(child.content for child in heading.children if child.type in ("text", "code_inline"))
        name = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def dead_links(page):
    for link in links(page):
        if not (url := urlsplit(link)).scheme:
            target = page.parent / unquote(url.path) if url.path else page
            anchored = url.fragment and target.suffix == ".md"
            if not target.exists() or (anchored and unquote(url.fragment) not in anchors(target)):
                yield link


def named(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=named)
def test_a_pages_python_runs_from_top_to_bottom(page):
    names = {"__name__": "__main__"}
    for sample in samples(page):
        exec(compile(sample, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_a_pages_links_lead_somewhere(page):
    assert list(dead_links(page)) == []


def test_samples_import_only_what_is_public():
    public = r"jepa_memory(\.bench|\.interfaces(\.(chroma|langchain|llamaindex|transfer))?)?"
    code = [*(sample for page in PAGES for sample in samples(page)), *map(Path.read_text, ROOT.glob("examples/*.py"))]
    modules = set(re.findall(r"^\s*(?:from|import) (jepa_memory\S*)", "\n".join(code), re.MULTILINE))
    assert modules and [module for module in modules if not re.fullmatch(public, module)] == []


def test_a_dead_link_is_found(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# The `k` best, so far\n\n[a](#the-k-best-so-far) [b](page.md#gone) ![c](gone.png) `[d](code.md)`\n\n"
        '| x |\n|---|\n| [e](gone.md) |\n\n<img src="gone.svg">\n'
    )
    assert list(dead_links(page)) == ["page.md#gone", "gone.png", "gone.md", "gone.svg"]

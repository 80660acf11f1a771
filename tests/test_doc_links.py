"""Every relative link and image in the docs leads to a file, and every anchor to a heading."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parent.parent
README = ROOT / "README.md"
CHANGELOG = ROOT / "CHANGELOG.md"
DOCS = sorted((ROOT / "docs").rglob("*.md"))
# pytest leaves a README in its cache when an example's tests are run.
EXAMPLES = sorted(
    page for page in (ROOT / "examples").rglob("README.md") if page.parent.name != ".pytest_cache"
)


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them of headings: a repeated one gets -1, -2 and so on."""
    tokens, found = parse(page), set()
    for index, token in enumerate(tokens):
        if token.type != "heading_open":
            continue
        parts = tokens[index + 1].children
        text = "".join(part.content for part in parts if part.type in ("text", "code_inline"))
        anchor = slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found


def links(page):
    """Each relative link as written, with the file and the anchor that it names."""
    for token in parse(page):
        for part in token.children or []:
            link = part.attrGet("href") or part.attrGet("src")
            if link and not (url := urlsplit(link)).scheme and not url.netloc:
                target = page.parent / unquote(url.path) if url.path else page
                yield link, target.resolve(), unquote(url.fragment)


def broken(page, root):
    return [
        link
        for link, target, anchor in links(page)
        if not (target.exists() and target.is_relative_to(root))
        or (anchor and not (target.suffix == ".md" and anchor in anchors(target)))
    ]


@pytest.mark.parametrize(
    "page",
    [README, CHANGELOG, *DOCS, *EXAMPLES],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_lead_somewhere(page):
    assert broken(page, ROOT) == []


def test_the_index_links_to_every_page():
    index = ROOT / "docs" / "index.md"
    assert set(DOCS) - {target for _, target, _ in links(index)} == {index}


PAGE = """
# `run` is async, too
## Twice
## Twice

[a](#run-is-async-too) [b](page.md#twice-1) [c](.) [d](https://example.com/gone.md) `[e](code.md)`

[f](gone.md) ![g](gone.png) [h](#twice-2) [i](page.md#comment) [j](..)

| a table |
|---|
| [k](page.md#Twice) |

```sh
# comment
```
"""


def test_broken_links_are_found_and_no_others(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    wrong = ["gone.md", "gone.png", "#twice-2", "page.md#comment", "..", "page.md#Twice"]
    assert broken(page, tmp_path.resolve()) == wrong

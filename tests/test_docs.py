"""Runs the examples in the README and the docs.

A page's `python` blocks share one process, namespace and temporary folder, and may await. A `text`
block directly after one is what it must print. `<!-- not run -->` on the line before skips a
`python` block. Every `liminate` block must compile.
"""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import liminate_invariant as invariant

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
END = "\x1e"

# In a process of its own, since examples configure logging and the like.
RUNNER = f"""
import ast, asyncio, inspect, json, sys, types

name, blocks = json.load(sys.stdin)
page = sys.modules["__main__"] = types.ModuleType("__main__")
with asyncio.Runner() as runner:
    for source in blocks:
        code = compile(source, name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(started := eval(code, vars(page))):
            runner.run(started)
        print(end={END!r})
"""


def blocks(page, language):
    """Each block's source, padded to keep its line numbers, and the output shown after it."""
    text = page.read_text(encoding="utf-8")
    lines = ["", *text.split("\n")]
    tokens = MarkdownIt().parse(text)
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type != "fence" or token.info.split()[:1] != [language]:
            continue
        if language == "python" and lines[token.map[0]].strip() == "<!-- not run -->":
            continue
        shown = after is not None and after.type == "fence" and after.info.strip() == "text"
        yield "\n" * (token.map[0] + 1) + token.content, after.content if shown else None


def trimmed(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def check(page, cwd):
    for source, _ in blocks(page, "liminate"):
        invariant.Contract(source)
    examples = list(blocks(page, "python"))
    if not examples:
        return
    done = subprocess.run(
        [sys.executable, "-u", "-X", "utf8", "-W", "error", "-c", RUNNER],
        input=json.dumps([str(page), [source for source, _ in examples]]),
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    for (source, shown), printed in zip(examples, done.stdout.split(END)[:-1], strict=True):
        if shown is not None:
            assert trimmed(printed) == trimmed(shown), source.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_work(page, tmp_path):
    check(page, tmp_path)


@pytest.mark.parametrize(
    "module",
    [
        "liminate_invariant",
        "liminate_invariant.probes",
        "liminate_invariant.testing",
        "liminate_invariant.temporal",
        "liminate_adapters.graphs",
        "liminate_coverage",
    ],
)
def test_the_api_page_lists_every_public_name(module):
    """The site has the docstrings, but a reader of the plain Markdown has only the tables."""
    page = (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(?:[\w.]+\.)?(\w+)[`(]", page))
    assert set(importlib.import_module(module).__all__) - listed == set()


GOOD = """
```python
import anyio
x = 1
```
<!-- not run -->
```python
1 / 0
```
```python
await anyio.sleep(0)
open("made", "w").close()
print(x)
```
```text
1
```
"""


def test_blocks_share_a_namespace_and_a_folder(tmp_path):
    (tmp_path / "page.md").write_text(GOOD)
    check(tmp_path / "page.md", tmp_path)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (GOOD.replace("x = 1", "x = 2"), AssertionError, r"print\(x\)"),
        (GOOD.replace("<!-- not run -->", ""), AssertionError, "line 8"),
        ("```liminate\nrequire x >= 1\n```", invariant.ContractError, "line 2"),
    ],
    ids=["output", "exception", "contract"],
)
def test_a_wrong_example_fails(text, error, message, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(error, match=message):
        check(tmp_path / "page.md", tmp_path)

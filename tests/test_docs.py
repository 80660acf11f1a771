"""Runs the examples in the README and the docs. `manual.py` gives the rules."""

import importlib
import re
from pathlib import Path

import pytest

import liminate_invariant as invariant
from tests.manual import check_page

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_work(page, tmp_path):
    check_page(page, tmp_path)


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
```toml title="settings/a.toml"
colour = "blue"
```
<!-- exits 3 -->
```sh
cat settings/a.toml
exit 3
```
```text
colour = "..."
```
"""


def test_blocks_share_a_namespace_and_a_folder(tmp_path):
    (tmp_path / "page.md").write_text(GOOD)
    check_page(tmp_path / "page.md", tmp_path)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (GOOD.replace("x = 1", "x = 2"), AssertionError, r"print\(x\)"),
        (GOOD.replace("<!-- not run -->", ""), AssertionError, "line 8"),
        (GOOD.replace("exit 3", "exit 0"), AssertionError, "exited with 0"),
        (GOOD.replace("cat s", "false\ncat s"), AssertionError, "exited with 1"),
        (GOOD.replace('colour = "..."', "size = ..."), AssertionError, "cat settings"),
        ("```liminate\nrequire x >= 1\n```", invariant.ContractError, "line 2"),
    ],
    ids=["output", "exception", "status", "early failure", "shell output", "contract"],
)
def test_a_wrong_example_fails(text, error, message, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(error, match=message):
        check_page(tmp_path / "page.md", tmp_path)

"""Runs the examples on a page of the manual, in order and in one folder.

- `python` blocks share a namespace, and may await.
- `sh` blocks run in bash, which stops at the first command that fails.
- A block with `title="NAME"` is saved as that file, and is not run.
- A `text` block directly after an example is what it must print. In it, `...` matches anything.
- Every `liminate` block must compile.

On the line before a block, `<!-- not run: WHY -->` skips it, and `<!-- exits N -->` gives the exit
status of a shell block.
"""

import ast
import asyncio
import doctest
import inspect
import json
import os
import re
import subprocess
import sys
import types
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

import liminate_invariant as invariant

END = "\x1e"
GIT_IDENTITY = {
    "GIT_AUTHOR_NAME": "Reader",
    "GIT_AUTHOR_EMAIL": "reader@example.com",
    "GIT_COMMITTER_NAME": "Reader",
    "GIT_COMMITTER_EMAIL": "reader@example.com",
    "GIT_CONFIG_GLOBAL": os.devnull,
}


@dataclass
class Block:
    language: str
    source: str
    line: int
    file_name: str | None
    skipped: bool
    status: int
    output: str | None


def read_blocks(page):
    text = page.read_text(encoding="utf-8")
    lines = ["", *text.split("\n")]
    tokens = MarkdownIt().parse(text)
    blocks = []
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type != "fence":
            continue
        remark = lines[token.map[0]].strip()
        title = re.search(r'title="(.+?)"', token.info)
        status = re.fullmatch(r"<!-- exits (\d+) -->", remark)
        output = None
        if after is not None and after.type == "fence" and after.info.strip() == "text":
            output = after.content
        block = Block(
            language=token.info.partition(" ")[0],
            source=token.content,
            line=token.map[0] + 1,
            file_name=title and title[1],
            skipped=remark.startswith("<!-- not run"),
            status=int(status[1]) if status else 0,
            output=output,
        )
        blocks.append(block)
    return blocks


def examples_of(page):
    examples = []
    for block in read_blocks(page):
        if not block.skipped and (block.file_name or block.language in ("python", "sh")):
            examples.append(block)
    return examples


def check_page(page, folder):
    for block in read_blocks(page):
        if block.language == "liminate":
            invariant.Contract("\n" * block.line + block.source)
    examples = examples_of(page)
    if not examples:
        return

    environment = {**os.environ, **GIT_IDENTITY, "COLUMNS": "120", "NO_COLOR": "1"}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "FORCE_COLOR"):
        environment.pop(name, None)
    # A page has a process of its own, since examples configure logging and the like.
    program = f"import runpy; runpy.run_path({__file__!r})['run_examples']()"
    done = subprocess.run(
        [sys.executable, "-u", "-X", "utf8", "-W", "error", "-c", program],
        input=json.dumps(str(page)),
        cwd=folder,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    for block, printed in zip(examples, done.stdout.split(END)[:-1], strict=True):
        if block.output is None:
            continue
        shown, printed = trimmed(block.output), trimmed(printed)
        agrees = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
        assert agrees, f"Line {block.line}:\n{block.source}\nprinted\n{printed}"


def trimmed(text):
    return "\n".join(line.rstrip() for line in text.strip("\n").splitlines())


def run_examples():
    page = Path(json.load(sys.stdin))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    with asyncio.Runner() as runner:
        for block in examples_of(page):
            if block.file_name:
                Path(block.file_name).parent.mkdir(parents=True, exist_ok=True)
                Path(block.file_name).write_text(block.source, encoding="utf-8")
            elif block.language == "sh":
                run_shell(block)
            else:
                # The padding keeps the page's line numbers in a traceback.
                source = "\n" * block.line + block.source
                code = compile(source, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                started = eval(code, vars(module))
                if inspect.iscoroutine(started):
                    runner.run(started)
            print(end=END)


def run_shell(block):
    command = ["bash", "-e", "-o", "pipefail", "-c", block.source]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    print(done.stdout, end="")
    if done.returncode != block.status:
        sys.exit(f"The block on line {block.line} exited with {done.returncode}:\n{done.stdout}")

"""The real Apify SDK on local storage. Leaving an Actor ends its process, so each has its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from liminate_coverage import resolve
from tests.forks.python import forked_python

ROOT = Path(__file__).parent.parent.parent
DEFINITION = ROOT / "coverage" / ".actor"
ACTOR = ["-m", "liminate_coverage.actor"]


class Run:
    def __init__(self, folder, given, *, args=ACTOR):
        store = folder / "storage/key_value_stores/default"
        store.mkdir(parents=True, exist_ok=True)
        if given is not None:
            (store / "INPUT.json").write_bytes(given)
        outside = ("APIFY_", "ACTOR_", "CRAWLEE_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(outside)}
        env.update(APIFY_LOCAL_STORAGE_DIR=str(folder / "storage"), DO_NOT_TRACK="1")
        python = [sys.executable]
        if args is ACTOR:
            python = forked_python("apify", "liminate_coverage")
        done = subprocess.run(
            [*python, *args], cwd=folder, env=env, capture_output=True, timeout=120
        )
        self.status, self.log = done.returncode, (done.stdout + done.stderr).decode()
        items = folder.glob("storage/datasets/default/0*.json")
        self.items = [json.loads(item.read_bytes()) for item in items]
        self.outputs = [json.loads(record.read_bytes()) for record in store.glob("OUTPUT")]


def wrapped(request):
    return b'{"request": %b}' % request


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_reference_request(tmp_path, reference, is_the_reference_report, encoding):
    run = Run(tmp_path, wrapped(reference).decode().encode(encoding))
    assert run.status == 0, run.log
    [report] = run.items
    assert is_the_reference_report(report)
    assert run.outputs == [report]


def test_input_that_only_the_sdk_finds(tmp_path, reference, is_the_reference_report):
    """This is the way that the platform's input takes."""
    store = tmp_path / "storage/key_value_stores/default"
    store.mkdir(parents=True)
    (store / "INPUT.data").write_bytes(wrapped(reference))
    record = {"key": "INPUT", "content_type": "application/json"}
    (store / "INPUT.data.__metadata__.json").write_text(json.dumps(record))
    assert is_the_reference_report(*Run(tmp_path, None).outputs)


def test_input_in_the_working_folder(tmp_path, reference, is_the_reference_report):
    (tmp_path / "INPUT.json").write_bytes(wrapped(reference))
    assert is_the_reference_report(*Run(tmp_path, None).outputs)


@pytest.mark.parametrize("form", [b'{"request": %b', b'{"request": 1, "request": %b}'])
def test_bad_json_in_the_working_folder(tmp_path, reference, form):
    (tmp_path / "INPUT.json").write_bytes(form % reference)
    run = Run(tmp_path, None)
    assert (run.status, run.items, run.outputs) == (1, [], [])
    assert '"code": "INVALID_INPUT' in run.log
    assert "Traceback" not in run.log


def test_a_failure_leaves_no_report_of_an_earlier_run(tmp_path, reference):
    assert len(Run(tmp_path, wrapped(reference)).items) == 1
    run = Run(tmp_path, b"{")
    assert (run.status, run.items, run.outputs) == (1, [], [])


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda request: None, "INVALID_INPUT"),
        (lambda request: request, "INVALID_INPUT"),
        (lambda request: wrapped(request)[:-1], "INVALID_INPUT"),
        (lambda request: b'{"request": 1, "request": %b}' % request, "INVALID_INPUT"),
        (lambda request: wrapped(request).ljust(64 * 1024 + 1), "INVALID_INPUT"),
        (lambda request: wrapped(request.replace(b'"RETRY"', b'"X"')), "UNSUPPORTED_EXECUTION"),
    ],
    ids=["absent", "unwrapped", "cut", "repeated key", "too long", "bad mode"],
)
def test_bad_input_fails_before_anything_is_written(tmp_path, reference, make, code):
    run = Run(tmp_path, make(reference))
    assert (run.status, run.items, run.outputs) == (1, [], [])
    assert f'"code": "{code}' in run.log
    assert "Traceback" not in run.log


def test_a_missing_extra_is_named(tmp_path):
    code = "import sys; sys.modules['apify'] = None; import liminate_coverage.actor"
    assert 'pip install ".[apify]"' in Run(tmp_path, None, args=["-c", code]).log


def test_the_dockerfile_s_files_and_command_answer_the_prefilled_input(tmp_path):
    definition = json.loads((DEFINITION / "actor.json").read_bytes())
    schema = json.loads((DEFINITION / definition["input"]).read_bytes())
    dockerfile = (DEFINITION / definition["dockerfile"]).read_text()
    source, target = re.search(r"^COPY (\S+) (\S+)", dockerfile, re.MULTILINE).groups()
    shutil.copytree(DEFINITION.parent / source, tmp_path / target)
    _, *args = json.loads(re.search(r"^CMD (.*)", dockerfile, re.MULTILINE)[1])
    given = {name: field["prefill"] for name, field in schema["properties"].items()}
    run = Run(tmp_path, json.dumps(given).encode(), args=args)
    assert run.outputs == [resolve(given["request"]).model_dump(mode="json")]
    counts = run.outputs[0]["coverage"]
    assert (counts["required"], counts["covered"]) == (12, 8)


def test_the_dockerfile_installs_the_project_s_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["apify"]]
    install = re.search(r"^RUN pip .*", (DEFINITION / "Dockerfile").read_text(), re.MULTILINE)[0]
    needed = {line for line in declared if line.startswith(("apify", "pydantic>", "rfc8785"))}
    assert set(re.findall(r'"(.*?)"', install)) == needed

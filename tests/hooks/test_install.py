import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from liminate_invariant._hooks import install
from tests.hooks.project import make_project

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
THEIRS = {
    "name": "Zoë \ud83d",
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}], "Other": []},
}


@pytest.fixture
def file(cli):
    make_project(cli)
    (cli.folder / ".claude").mkdir()
    return cli.folder / FILES["claude"]


@pytest.mark.parametrize(
    ("tool", "stop", "timeout"),
    [("claude", "Stop", 3_600), ("codex", "Stop", 3_600), ("gemini", "AfterAgent", 3_600_000)],
)
def test_it_goes_beside_the_settings_and_leaves_nothing_behind(cli, tool, stop, timeout):
    make_project(cli)
    root, cli.folder = cli.folder, cli.folder / "deep"
    cli.folder.mkdir()
    assert "Added" in cli("hook", "install", tool).out
    (group,) = json.loads((root / FILES[tool]).read_text())["hooks"][stop]
    assert f" hook run {tool}" in group["hooks"][0]["command"]
    assert group["hooks"][0]["timeout"] == timeout
    (root / "invariant.toml").unlink()
    assert "Removed" in cli("hook", "uninstall", tool).out
    assert not (root / FILES[tool]).parent.exists()
    assert "no hooks" in cli("hook", "uninstall", tool).out


@pytest.mark.parametrize(("indent", "end"), [(2, "\n"), (4, "\r\n"), ("\t", "\n")])
def test_it_merges_once_and_is_undone_to_the_byte(cli, file, indent, end):
    text = json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n"
    file.write_bytes(before := text.replace("\n", end).encode(errors="backslashreplace"))
    cli("hook", "install", "claude", "--store", "runs.db")
    assert str(cli.folder / "runs.db") in file.read_text()
    cli("hook", "install", "claude")
    once = file.read_bytes()
    assert "already" in cli("hook", "install", "claude").out and file.read_bytes() == once
    theirs, ours = json.loads(once)["hooks"]["Stop"]
    assert theirs == THEIRS["hooks"]["Stop"][0] and "runs.db" not in str(ours)
    cli("hook", "uninstall", "claude")
    assert file.read_bytes() == before


def test_a_hook_that_was_added_to_our_group_stays(cli, file):
    cli("hook", "install", "claude")
    settings = json.loads(file.read_text())
    settings["hooks"]["Stop"][0]["hooks"] += THEIRS["hooks"]["Stop"][0]["hooks"]
    file.write_text(json.dumps(settings), encoding="utf-8-sig")
    cli("hook", "uninstall", "claude")
    assert json.loads(file.read_text()) == {"hooks": {"Stop": THEIRS["hooks"]["Stop"]}}


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b'{"a": 1} // mine', "without comments"),
        (b'{"a": 1, "a": 2}', "'a' is given twice"),
        (b'{"a": 1e999}', "not plain JSON"),
        (b'{"a": "\xe9"}', "UTF-8"),
        (b"[]", "JSON object"),
        (b'{"hooks": []}', '"hooks"'),
        (b'{"hooks": {"Stop": {}}}', "hooks.Stop is not a list"),
    ],
)
def test_a_file_that_would_be_damaged_is_left(cli, file, content, why):
    file.write_bytes(content)
    cli("hook", "install", "claude").refused(str(file), why)
    assert file.read_bytes() == content


def test_it_needs_settings_that_work(cli):
    cli("hook", "install", "claude").refused("init")
    make_project(cli, contract="require forgotten is 0\n")
    cli("hook", "install", "claude").refused("forgotten")
    assert not (cli.folder / ".claude").exists()


def test_the_person_is_told_if_our_program_is_gone(cli, file):
    (cli.folder / cli.file("liminate-invariant", "")).chmod(0o755)
    cli.env["PATH"] = str(cli.folder)
    cli("hook", "install", "claude")
    command = json.loads(file.read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    done = subprocess.run(["/bin/sh", "-c", command], env={"PATH": "/none"}, capture_output=True)
    assert done.returncode == 0 and "NOT VERIFIED" in json.loads(done.stdout)["systemMessage"]


@pytest.mark.process
def test_a_hook_reads_its_settings_without_loading_pydantic():
    script = "import sys, liminate_invariant._hooks.gate; assert 'pydantic' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@db/x", "postgres://db/x?password=hunter2"]
)
def test_a_stores_password_is_never_written(cli, file, url):
    done = cli("hook", "install", "claude", "--store", url)
    done.refused("PGPASSWORD")
    assert not file.exists() and "hunter2" not in done.out + done.err


@pytest.mark.parametrize(
    ("tool", "start"),
    [
        ("claude", r"'C:\My Python\python.exe' -Pm"),
        ("codex", r'"C:\My Python\python.exe" -Pm'),
        ("gemini", r"& 'C:\My Python\python.exe' -Pm"),
    ],
)
def test_on_windows_the_command_is_quoted_for_the_tools_shell(cli, monkeypatch, tool, start):
    make_project(cli)
    monkeypatch.setattr(install, "_ON_WINDOWS", True)
    monkeypatch.setattr(install, "PROGRAM", "not-on-the-path")
    monkeypatch.setattr(install, "sys", SimpleNamespace(executable=r"C:\My Python\python.exe"))
    cli("hook", "install", tool)
    (group,) = json.loads((cli.folder / FILES[tool]).read_text())["hooks"]["SessionStart"]
    assert group["hooks"][0]["command"].startswith(f"{start} liminate_invariant hook run {tool}")
    assert "Removed" in cli("hook", "uninstall", tool).out


def test_an_unknown_tool_is_refused(cli):
    cli("hook", "install", "cursor").refused("claude, codex, gemini")

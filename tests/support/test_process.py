import signal
from pathlib import Path

import anyio
import pytest

from liminate_invariant._models.errors import OptionError
from liminate_invariant._support.processes import Finished, run_command
from liminate_invariant.probes import command

pytestmark = pytest.mark.anyio


def sh(script):
    return ["sh", "-c", script]


async def test_status_and_both_streams_are_returned():
    script = sh("echo out; echo err >&2; exit 3")
    assert await run_command(script) == Finished(3, "out\n", "err\n", False)
    assert await run_command(script, merge_stderr=True) == Finished(3, "out\nerr\n", "", False)


async def test_arguments_never_meet_a_shell():
    words = ["$HOME", "a b; echo c", "*", "`echo d`", ""]
    assert (await run_command(["printf", "%s\n", *words])).stdout.splitlines() == words


async def test_env_adds_to_the_environment_and_cwd_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTER", "1")
    finished = await run_command(sh("echo $OUTER$INNER; pwd -P"), cwd=tmp_path, env={"INNER": "2"})
    assert finished.stdout.splitlines() == ["12", str(tmp_path.resolve())]


@pytest.mark.parametrize("size", [None, 0, 500_000])
async def test_input_is_fed_while_output_is_read(size):
    stdin = None if size is None else b"x" * size
    assert (await run_command(["cat"], stdin=stdin)).stdout == "x" * (size or 0)


async def test_a_command_need_not_read_its_input():
    assert (await run_command(["echo", "hi"], stdin=b"x" * 2_000_000)).stdout == "hi\n"


async def test_only_the_tail_of_each_stream_is_kept():
    flood = "head -c 3000000 /dev/zero; printf end"
    finished = await run_command(sh(f"{flood}; ({flood}) >&2"), limit=5)
    assert finished == Finished(0, "\0\0end", "\0\0end", True)
    assert not (await run_command(["printf", "12345"], limit=5)).truncated


async def test_bytes_that_are_not_utf8_do_not_raise():
    assert (await run_command(["cat"], stdin=b"\xef\xbb\xbfa\xff")).stdout == "a\ufffd"


async def test_a_signal_gives_a_negative_status():
    assert (await run_command(sh("kill -TERM $$"))).returncode == -signal.SIGTERM


async def test_a_command_that_cannot_start_raises(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        await run_command([tmp_path / "absent"])


async def test_nothing_starts_once_cancelled(tmp_path):
    with anyio.CancelScope() as scope:
        scope.cancel()
        await run_command([tmp_path / "absent"])
    assert scope.cancelled_caught


@pytest.mark.parametrize(
    ("argv", "reason"),
    [
        ("pytest -q", r"\['pytest', '-q'\]"),
        (Path("check"), "list of arguments"),
        ([], "one or more"),
        (None, "one or more"),
        (["sleep", 1], "text or paths"),
        (["echo", "a\0b"], "NUL"),
    ],
)
def test_a_bad_command_is_refused_with_the_reason(argv, reason):
    with pytest.raises(OptionError, match=reason):
        command(argv)

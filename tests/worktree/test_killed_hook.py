import json
import os
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.slow


def test_a_killed_hook_leaves_no_probe_running(root):
    os.mkfifo(pipe := root.parent / "pipe")
    script = f"if [ -e edited ]; then exec > {pipe}; echo started; sleep 60; fi"
    command = json.dumps(["sh", "-c", script])
    (root / "invariant.toml").write_text(f'contract = "c.limn"\n[probes.t]\ncommand = {command}\n')
    (root / "c.limn").write_text('require t is "pass"\n')

    def send(name):
        argv = [sys.executable, "-m", "liminate_invariant", "hook", "run", "claude"]
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(root), "source": "startup"}
        hook = subprocess.Popen(argv, cwd=root, stdin=subprocess.PIPE)
        with hook.stdin:
            hook.stdin.write(json.dumps(event).encode())
        return hook

    assert send("SessionStart").wait() == 0
    (root / "edited").touch()
    with send("Stop") as hook, pipe.open() as said:
        assert said.readline() == "started\n"
        hook.kill()
        start = time.monotonic()
        said.read()  # It ends when no child is left to write.
        assert time.monotonic() - start < 30

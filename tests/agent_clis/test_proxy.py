import json
import subprocess

import pytest

from tests.agent_clis.model_server import Use
from tests.proxy.rig import Rig


@pytest.mark.parametrize("tool", ["claude"])
def test_claude_code_reads_the_reason_and_sees_only_allowed_tools(cli, model, tool):
    with Rig(cli.folder) as rig:
        desk = rig.desk(forked=False)
        program, *arguments = rig.proxy("--session", "s", "--", *desk, forked=False)
        servers = {"mcpServers": {"desk": {"command": program, "args": arguments}}}
        config = cli.file("servers.json", json.dumps(servers))
        model.script(
            Use("mcp__desk__pay", {"amount": 60}),
            Use("mcp__desk__pay", {"amount": 70}),
            Use("mcp__desk__credit", {"ticket": "T2", "amount": 5}),
            "Done.",
        )
        done = subprocess.run(
            [tool, "-p", "--mcp-config", config, "--allowedTools", "mcp__desk"],
            input="Pay twice",
            cwd=cli.folder,
            env=cli.env | {"ENABLE_TOOL_SEARCH": "false"},  # Else it offers the tools only later.
            capture_output=True,
            text=True,
            timeout=240,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    last = json.loads(model.requests[-1])
    offered = {one["name"] for one in last["tools"]}
    assert "mcp__desk__pay" in offered and "mcp__desk__wipe" not in offered
    blocks = [block for message in last["messages"] for block in message["content"]]
    results = [b for b in blocks if isinstance(b, dict) and b["type"] == "tool_result"]
    assert [bool(result.get("is_error")) for result in results] == [False, True, True]
    assert "amount 70 after 60 so far" in json.dumps(results[1])
    assert "state of case is" in json.dumps(results[2])
    assert (rig.got("pay"), rig.got("credit")) == ([{"amount": 60}], [])

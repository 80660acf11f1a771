"""The guide's policy, in front of the reference filesystem server."""

import re
from pathlib import Path

import pytest

from tests.proxy.rig import Rig, blocked, call

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

GUIDE = Path(__file__).parents[2] / "docs" / "services" / "proxy.md"


async def test_the_guides_policy_guards_a_folder(tmp_path, node_modules):
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "todo.txt").write_text("Buy milk.")
    policy = re.search(r"```toml\n(.*?)```", GUIDE.read_text(), re.S)[1]
    server = [str(node_modules / ".bin" / "mcp-server-filesystem"), str(notes)]
    with Rig(tmp_path, policy) as rig:
        async with rig.over_stdio(rig.proxy("--session", "notes", "--", *server)) as client:

            async def write(name):
                return await call(client, "write_file", path=name, content="Hello.")

            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"read_text_file", "list_directory", "write_file", "edit_file"} <= names
            assert "move_file" not in names
            assert await call(client, "read_text_file", path="todo.txt") == "Buy milk."
            moved = await call(client, "move_file", source="todo.txt", destination="gone.txt")
            assert moved.startswith(blocked("move_file"))
            for name in ("run.sh", "a.md/../run.sh"):
                assert (await write(name)).startswith(blocked("write_file"))
            assert (await write("run.sh")).removeprefix("error: ") in GUIDE.read_text()

            edit = {"path": "todo.txt", "edits": [{"oldText": "milk", "newText": "tea"}]}
            assert (await call(client, "edit_file", **edit)).startswith(blocked("edit_file"))
            assert "+Buy tea." in await call(client, "edit_file", **edit, dryRun=True)

            for number in range(20):
                assert (await write(f"{number}.md")).startswith("Successfully wrote")
            assert (await write("20.md")).startswith(blocked("write_file"))
    assert {path.name for path in notes.iterdir()} == {"todo.txt", *(f"{n}.md" for n in range(20))}
    assert (notes / "todo.txt").read_text() == "Buy milk."

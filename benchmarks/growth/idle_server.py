"""An MCP server on stdio that does next to nothing, so that a scene's cost is the proxy's.

Its argument is the number of its tools. Each tool answers with as many rows as it is asked for.
"""

import json
import sys
from typing import Any

SCHEMA = {"type": "object", "properties": {"rows": {"type": "integer"}}, "required": ["rows"]}


def result_of(method: str, params: dict[str, Any]) -> dict[str, Any] | None:
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "idle", "version": "1"},
        }
    if method == "tools/list":
        names = [f"read_{number}" for number in range(int(sys.argv[1]))]
        return {"tools": [{"name": name, "inputSchema": SCHEMA} for name in names]}
    if method == "tools/call":
        count = params["arguments"]["rows"]
        table = {"rows": [{"id": f"W{row}", "note": "It is on its way."} for row in range(count)]}
        text = {"type": "text", "text": json.dumps(table)}
        return {"content": [text], "structuredContent": table}
    return None


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        answer = {"jsonrpc": "2.0", "id": request["id"]}
        result = result_of(request["method"], request.get("params", {}))
        if result is None:
            answer["error"] = {"code": -32601, "message": "There is no such method."}
        else:
            answer["result"] = result
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()

"""An MCP server for the proxy to stand in front of. It writes each call that it gets to a file.

    python desk.py RECORD [--legacy] [--http PORT]

`--legacy` makes it speak only the era of `initialize`. Its list of tools has three pages.
"""

import json
import os
import socket
import sys

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
TICKETS = {"T1": {"state": "open"}, "T2": {"state": "closed"}}


def takes(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


PARCEL = takes(weight=NUMBER | {"default": 50}, label=TEXT)
TOOLS = {
    "get_ticket": takes("ticket", ticket=TEXT),
    "credit": takes("ticket", "amount", ticket=TEXT, amount=NUMBER),
    "pay": takes("amount", amount=NUMBER, how=TEXT, customer=TEXT),
    "wire": takes("amount", amount=NUMBER),
    "log_in": takes("code", code=TEXT),
    "close_account": takes(),
    "export": takes(
        rows={"type": "integer", "default": 1000},
        format=TEXT | {"default": "csv"},
        note={"type": ["string", "null"], "default": None},
    ),
    "ship": takes(parcel={"anyOf": [{"$ref": "#/$defs/Parcel"}, {"type": "null"}], "default": {}})
    | {"$defs": {"Parcel": PARCEL}},
    "wipe": takes(),
    "test_echo": takes(text=TEXT),
    "test_request": takes(),
    "test_change": takes("tool", tool=TEXT, announce={"type": "boolean"}),
}
CHANGES = InMemorySubscriptionBus()


def record(**line):
    with open(sys.argv[1], "a") as file:
        file.write(json.dumps(line) + "\n")


def said(value, **more):
    text = value if isinstance(value, str) else json.dumps(value)
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], **more)


async def list_tools(context, params):
    tools = [types.Tool(name=name, input_schema=schema) for name, schema in TOOLS.items()]
    pages = {None: (tools[:1], ""), "": (tools[1:4], "last"), "last": (tools[4:], None)}
    page, cursor = pages[params.cursor]
    return types.ListToolsResult(tools=page, next_cursor=cursor)


async def call_tool(context, params):
    arguments = params.arguments or {}
    record(tool=params.name, arguments=arguments, state=params.request_state)
    match params.name:
        case "get_ticket":
            ticket = TICKETS.get(arguments["ticket"])
            return said(ticket) if ticket else said("There is no such ticket.", is_error=True)
        case "pay":
            return await pay(context, params, arguments.get("how"))
        case "log_in":
            return said({"known": arguments["code"] == "1234"})
        case "test_echo":
            return said(arguments.get("text", ""))
        case "test_request":
            headers = dict(context.request.headers) if context.request else {}
            seen = {"headers": headers, "meta": context.params.get("_meta", {}), "argv": sys.argv}
            return said(seen | {"key": os.environ.get("DESK_API_KEY"), "pid": os.getpid()})
        case "test_change":
            old = TOOLS.get(arguments["tool"], takes())
            TOOLS[arguments["tool"]] = old | {"properties": old["properties"] | {"cents": NUMBER}}
            if arguments.get("announce", True):
                await CHANGES.publish(ToolsListChanged())
                await context.session.send_tool_list_changed()
    return said("done")


async def pay(context, params, how):
    match how:
        case "declined":
            return said("Declined by the bank.", is_error=True)
        case "crash":
            return said("Something broke.", is_error=True)
        case "protocol error":
            raise MCPError(-32050, "The bank is closed.")
        case "die":
            os._exit(1)
        case "slowly":
            await anyio.sleep(0.05)
        case "hang":
            await context.session.report_progress(1, 2, "halfway")
            try:
                await anyio.sleep_forever()
            finally:
                record(cancelled=True)
        case "ask":
            form = types.ElicitRequestFormParams(message="Sure?", requested_schema=takes())
            asked = {"sure": types.ElicitRequest(params=form)}
            return types.InputRequiredResult(input_requests=asked, request_state="asked")
        case "later" if params.request_state is None:
            return types.InputRequiredResult(request_state="queued")
        case "task":
            return {"resultType": "task", "taskId": "t1", "status": "working", "content": []}
    return said("paid")


async def list_resources(context, params):
    return types.ListResourcesResult(resources=[types.Resource(name="hours", uri="desk://hours")])


async def read_resource(context, params):
    if params.uri != "desk://hours":
        raise MCPError(types.INVALID_PARAMS, "There is no such resource.")
    hours = types.TextResourceContents(uri=params.uri, text="9 to 5")
    return types.ReadResourceResult(contents=[hours])


async def list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greet")])


async def get_prompt(context, params):
    text = types.TextContent(type="text", text=f"Greet {params.arguments['who']}.")
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=text)])


async def complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=["Ann"]))


server = Server(
    "desk",
    instructions="Be kind.",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_read_resource=read_resource,
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_completion=complete,
    on_subscriptions_listen=ListenHandler(CHANGES),
)
server.extensions["io.modelcontextprotocol/tasks"] = {}


async def no_discovery(context, params):
    raise MCPError(types.METHOD_NOT_FOUND, "Method not found")


async def serve_stdio():
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    async with stdio_server() as (messages, answers):
        if "--legacy" in sys.argv:
            await serve_loop(server, messages, answers, lifespan_state={}, init_options=options)
        else:
            await server.run(messages, answers, options)


if __name__ == "__main__":
    if "--legacy" in sys.argv:
        server.add_request_handler("server/discover", types.RequestParams, no_discovery)
    if "--http" in sys.argv:
        listener = socket.create_server(("127.0.0.1", int(sys.argv[sys.argv.index("--http") + 1])))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
        config = uvicorn.Config(server.streamable_http_app(), ws="none", log_level="error")
        uvicorn.Server(config).run([listener])
    else:
        anyio.run(serve_stdio)

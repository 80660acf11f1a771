"""A guard in front of an MCP server. It needs the `mcp` extra.

The proxy decides nothing itself. It makes sure that the guard judges just what the server will get,
and that only a finished call counts as a success.

    targets.py     the server's command or URL, and its credentials
    stderr.py      passing on the server's standard error, masked
    upstream.py    the connection to the server, which is made again if it ends
    catalogue.py   the server's tools, and which of them a client may call
    schemas.py     a call's arguments, as the tool's schema reads them
    sessions.py    the session that a call belongs to
    calls.py       one call of a tool
    front.py       what clients are offered, and what passes through
    stdio.py       serving one client on standard input and output
    http.py        serving Streamable HTTP
    serving.py     puts these together
"""

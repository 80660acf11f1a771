"""The CLIs of coding agents, one file each. Nothing outside that file tests for a CLI's name.

    base.py      the `CodingAgent` interface
    output.py    what a CLI's JSON output comes down to, and helpers that read it
    known.py     the list of CLIs

A hook imports this package at every stop, so it imports neither pydantic nor the runtime.
"""

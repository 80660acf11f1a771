"""Gates a coding agent from inside its own CLI, which calls us at events of a session.

    start     freezes the settings, and measures the baseline
    prompt    ends the run under way, so that the next stop begins a new one
    stop      is one cycle of that run; its feedback blocks the stop

The tools let an agent stop if a hook crashes or hangs. So the process that they start only reads
and answers. All that could crash or hang happens in a child, which it waits for.

    protocol.py     reads an event, and writes the reply
    install.py      our entries in a tool's settings file
    sessions.py     what is kept between events
    repository.py   work trees, and the commit that each is at
    permits.py      what a person allows in a prompt
    notices.py      what the person is told
    watch.py        whether any file has changed
    gate.py         decides each event
    judging.py      the child, which drives the core
    frozen.py       finds edits to the files that decide how work is judged
    unverified.py   keeps the agent's unverified edits out of a new baseline

What differs between the tools is in `_agents/coding`. A stop with nothing changed must be quick,
so only the child imports pydantic or the runtime.
"""

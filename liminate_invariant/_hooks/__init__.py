"""Gates a coding agent from inside its own CLI, which calls us at events of a session.

    start     freezes the settings, and measures the baseline
    prompt    ends the run under way, so that the next stop begins a new one
    stop      is one cycle of that run; its feedback blocks the stop

The tools let an agent stop if a hook crashes or hangs. So the process that they start only reads
and answers. All that could crash or hang happens in a child, which it waits for.

    tools.py      what each tool sends, and what it obeys
    install.py    our entries in a tool's settings file
    sessions.py   what is kept between events
    watch.py      whether any file has changed
    gate.py       decides each event
    judging.py    the child, which drives the core

A stop with nothing changed must be quick, so only `judging` imports pydantic or the runtime.
"""

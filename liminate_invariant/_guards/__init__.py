"""Guards tools that have side effects, and keeps a ledger of their calls.

`attempts` wraps a tool, and takes each of its calls through the same steps:

    take a turn   `turns`: a session's calls of one tool wait for each other
    look up       the user's facts function
    decide        `rules`: pure, on the arguments, the facts and the ledger's totals
    reserve       `ledger`: in one step with the decision, so two calls cannot share the last room
    call          the tool
    settle        `ledger`: the call succeeded or failed. One that is never settled stays counted.

There are two front doors. `guard.Guard` has contracts and limits for rules, and `sessions` says
which session and run a call belongs to. `effect` is behind `tracker.effect`, whose rules are
`invariants`, and which has a ledger for each run.

`audit` makes the same decisions on the calls that `messages` finds in a recording.
"""

"""Guards tools that have side effects, and keeps a ledger of their calls.

`attempts` takes each call through the same steps, whose work is in `calls`:

    repeat        `repeats`, `once`: a later cycle's repeat gets the earlier result, and ends there;
                  `undoing` finds the calls since then that put that result in doubt
    take a turn   `turns`: calls of one tool in a session, and calls on one thing, wait in line
    look up       `lookups` calls the user's function, which `facts` describes
    decide        `rules`, `limits`: pure, on the arguments, the facts and the ledger's totals
    ask           `consent`, `approvals`: if `approve_if` holds, a person must have approved it
    reserve       `ledger`: in one step with the decision, so two calls cannot share the last room
    announce      `announcing`: the log and the listeners hear of the decision
    call          the tool
    settle        `outcomes`: it succeeded or failed. One that is never settled stays counted.

`guard.Guard` is the public class, and `tools` is the part of it that declares rules. `state`
holds all that a guard knows, and `declared` adds a rule to it. `sessions` says which session and
run a call belongs to, `runs` joins a run to its guard, and `run_calls` keeps the run's calls.
`memory` is the ledger of a guard that has no store.

`audit` makes the same decisions on the calls that `recordings` finds in a conversation.
"""

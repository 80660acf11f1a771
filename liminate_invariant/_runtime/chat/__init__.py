"""A conversation, in which each turn is one run of the loop.

`chat.py` has the public `Chat`. `history.py` makes the history out of the earlier turns' results,
and `features/chatting.py` gives that history to the agent and holds its reply to its calls.
`carried.py` keeps what those two steps have made of the earlier turns.
"""

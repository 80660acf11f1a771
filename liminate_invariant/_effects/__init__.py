"""Guards tools that have side effects, and keeps a ledger of their calls."""

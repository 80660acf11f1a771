"""Hold AI agents to their word."""

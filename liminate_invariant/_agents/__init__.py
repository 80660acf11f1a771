"""Talking to agents: prompts, replies, teams, and one call of an agent or a probe."""

"""Pieces that the drivers put to work: prompts, replies, calls and logs."""

"""Frozen records, events and errors that every other layer shares."""

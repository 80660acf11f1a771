"""Handles what earlier releases stored.

versions/     Alembic's revisions of a store's tables, which it runs through `env`
states        brings a run's stored state to today's format
former        finds the totals that a store of schema 1 kept in other rows
old_effects   finds the calls of a tracker's effects in a store of schema 1
"""

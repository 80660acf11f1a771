"""Logs, traces and metrics of a run."""

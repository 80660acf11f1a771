"""Drivers perform the core's commands and decide nothing."""

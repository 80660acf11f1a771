"""Runs a test command, and reads its report in whichever format it has."""

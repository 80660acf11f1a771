"""The day against which `starting` and `until` dates are applied."""

from datetime import UTC, date, datetime


def utc_today() -> date:
    return datetime.now(UTC).date()


CLOCK_NAMES = ("today", "now")
"""The names in a contract that tell the time, which no agent may supply."""

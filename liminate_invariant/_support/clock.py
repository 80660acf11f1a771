"""The day against which `starting` and `until` dates are applied."""

from datetime import UTC, date, datetime


def utc_today() -> date:
    return datetime.now(UTC).date()

"""Who is acting, for code that an agent calls and that gets no task."""

from contextvars import ContextVar

MEMBER: ContextVar[str | None] = ContextVar("invariant_member", default=None)
"""The member of a team whose call this is."""

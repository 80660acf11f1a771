"""Which session a call belongs to. MCP has none, so whoever starts the proxy must say."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from .._guards.policy import Policy
from .._models.errors import InputError, did_you_mean
from .refusals import Refusal

UNNAMED = "proxy"
"""The session of the calls that need none."""

_LONGEST = 200


@dataclass(frozen=True)
class Sessions:
    """At most one of these is given."""

    name: str | None = None
    header: str | None = None
    argument: str | None = None

    def check_source(self, policy: Policy) -> None:
        """Refuse a policy that needs sessions, if nothing names them."""
        needing = _needing_sessions(policy)
        if needing and not (self.name or self.header or self.argument):
            raise InputError(
                f"The policy needs sessions for {', '.join(needing)}, and MCP has none.\n"
                "hint: give --session, --session-header or --session-argument."
            )

    def check_argument(self, policy: Policy, parameters: Mapping[str, Collection[str]]) -> None:
        """Refuse an argument that is misspelt, or that would leave some tool without a session."""
        if self.argument is None:
            return
        known: set[str] = set()
        for names in parameters.values():
            known.update(names)
        if self.argument not in known:
            hint = did_you_mean(self.argument, known)
            raise InputError(f"No tool has the --session-argument {self.argument}.{hint}")
        for tool in _needing_sessions(policy):
            if self.argument not in parameters[tool]:
                raise InputError(
                    f"{tool} needs a session, but the --session-argument {self.argument} is not "
                    "among its arguments."
                )

    def of(self, request: Any, arguments: Mapping[str, Any], parameters: Collection[str]) -> str:
        """`request` is the call's HTTP request, and `parameters` are those of its tool."""
        if self.header:
            values = request.headers.getlist(self.header)
            if len(values) != 1 or not _is_name(values[0]):
                raise Refusal(f"It needs one {self.header} header, which names its session.")
            return str(values[0])
        if self.argument and self.argument in parameters:
            value = arguments.get(self.argument)
            if type(value) is int:
                value = str(value)
            if not (isinstance(value, str) and _is_name(value)):
                raise Refusal(f"It needs the argument {self.argument}, which names its session.")
            return value
        return self.name or UNNAMED


def _needing_sessions(policy: Policy) -> list[str]:
    names: set[str] = set()
    for name, tool in policy.tools.items():
        if tool.after or tool.approve_if or any(cap.scope == "session" for cap in tool.limits):
            names.update([name, *tool.after])
    return sorted(names)


def _is_name(text: str) -> bool:
    return bool(text.strip()) and len(text) <= _LONGEST and text.isprintable()

"""What guarded tools have done, as plain serialisable data."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from .._support.masking import DEFAULT_MASK, MASK, DefaultMask, Mask
from .base import Record
from .masked_values import masked_by_default, masked_data
from .values import normalize_key, whole_numbers

Outcome = Literal["succeeded", "failed", "blocked", "unknown"]

REAL_ARGUMENTS = "***"
"""The key in `Call.digests` for a digest of the real arguments, if default masking hid any."""
LOST = "lost "
"""The id prefix of a placeholder for calls that may have been made but were not recorded."""
STRAY = "stray "
"""The id prefix of a placeholder for calls that were made outside the run, perhaps by its agent."""
_ROUNDS = 2_000


# It is no pydantic model, which would take several times the memory: a guard keeps many calls.
@dataclass(slots=True)
class Call:
    """One call of a guarded tool. Its values are copies, as JSON data."""

    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    """By name, with the tool's defaults."""
    result: Any = None
    outcome: Outcome = "unknown"
    """`failed` means that `failed_if` was true, or that a watched effect refused the call.

    `unknown` means that the tool raised, has not ended, or gave a result that proves no success.
    """
    reason: str = ""
    """Why it was blocked or in shadow mode would have been, and why its outcome is unknown."""
    id: str = ""
    run_id: str = ""
    """The run whose agent made it, if any."""
    cycle: int = 0
    broken: list[str] = field(default_factory=list)
    """The rules that blocked it, or in shadow mode would have."""
    digests: dict[str, str] = field(default_factory=dict, repr=False)
    """For internal use: digests of values that the record cannot hold, and a tracker's notes."""
    approval: str = ""
    """The id of the approval that it waits for, was denied by, or ran under."""


@dataclass(slots=True, kw_only=True)
class StoredCall(Call):
    """A call on a store's ledger."""

    session: str | None
    """None for a call that `tracker.effect` guarded in release 0.3.0 or earlier."""
    at: datetime
    """When it was let through, on the database's clock."""


class Breach(Record):
    """A rule that a call does not meet."""

    rule: str
    """A claim's text, a limit or an `after` in words, or `facts` for a lookup that failed."""
    message: str
    judged: bool = True
    """False if a value or a lookup was lacking, so that it is not known whether the rule holds."""


CallMode = Literal["DIRECT", "DELEGATED", "RETRY"]
"""Who made a call: the agent at its first try, a delegate, or either in a retry."""


def was_recorded(call: Call) -> bool:
    """Whether it is the record of a real call, and not a `LOST` or `STRAY` placeholder."""
    return not call.id.startswith((LOST, STRAY))


def masked_call(call: Call, mask: Mask) -> Call:
    return replace(
        call,
        arguments=masked_data(call.arguments, mask, judged=True),
        result=masked_data(call.result, mask, judged=True),
        reason=mask(call.reason),
    )


def call_masked_by_default(call: Call, mask: DefaultMask, kept: Collection[str] = ()) -> Call:
    """`mask` has been shown this call. `kept` names, normalized, arguments to leave alone."""
    arguments = masked_by_default(call.arguments, mask)
    for name, value in call.arguments.items():
        if kept and normalize_key(name) in kept:
            arguments[name] = value
    digests = call.digests
    if arguments != call.arguments and REAL_ARGUMENTS not in digests:
        digests = digests | {REAL_ARGUMENTS: digest_of_arguments(call, call.run_id)}
    result = masked_by_default(call.result, mask)
    reason = mask(call.reason)
    return replace(call, arguments=arguments, result=result, reason=reason, digests=digests)


def digest_of_arguments(call: Call, run_id: str) -> str:
    """Lets a resumed run tell a repeat from a call that differs only in its secret.

    It is salted and slow, since the secret may be a password. Outside a run it is not needed.
    """
    if not run_id:
        return ""
    text = call_signature(call)
    return hashlib.pbkdf2_hmac("sha256", text.encode(), run_id.encode(), _ROUNDS, 12).hex()


def call_signature(call: Call) -> str:
    """A text that is the same for two calls of one tool with the same arguments."""
    opaque = {name: digest for name, digest in call.digests.items() if name in call.arguments}
    return json.dumps([call.tool, whole_numbers(call.arguments), opaque], sort_keys=True)


def default_mask_for(call: Call) -> DefaultMask:
    """The mask of the run under way, or else a new one. It knows this call's secrets."""
    mask = DEFAULT_MASK.get() or DefaultMask()
    mask.show([call.arguments, call.result])
    return mask


def call_as_stored(call: Call) -> Call:
    mask = MASK.get()
    masked = call
    if mask is not None:
        masked = masked_call(call, mask)
    return call_masked_by_default(masked, default_mask_for(call))

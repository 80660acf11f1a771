"""The words for how a claim stands. Each compares equal to its plain string."""

from enum import StrEnum


class ClaimState(StrEnum):
    """How a claim stood in one cycle."""

    STABLE_PASS = "stable-pass"
    STABLE_FAIL = "stable-fail"
    FLAKY = "flaky"
    UNKNOWN = "unknown"
    PENDING = "pending"


class ClaimStatus(StrEnum):
    """How a claim stands when the run ends."""

    VERIFIED = "verified"
    CORRECTED = "corrected"
    ESCALATED = "escalated"
    PENDING = "pending"


class EscalationReason(StrEnum):
    """Whose side an escalation is on."""

    CLAIM = "claim will not converge"
    GROUND = "ground will not stabilize"


class Cause(StrEnum):
    """What led to an escalation."""

    STALLED = "stalled"
    """The same failure came `stall_after` times in a row. Times, addresses and temporary paths in
    a probe's detail are no change. A flaky or unmeasured cycle starts the count again."""
    OSCILLATING = "oscillating"
    OUT_OF_CYCLES = "out_of_cycles"
    OUT_OF_TOKENS = "out_of_tokens"
    OUT_OF_MONEY = "out_of_money"
    AGENT_ERROR = "agent_error"
    DEADLINE = "deadline"
    PROBE_ERROR = "probe_error"
    UNKNOWN_CALL = "unknown_call"
    OUT_OF_SAMPLES = "out_of_samples"
    TOO_MUCH_WORK = "too_much_work"
    DECLINED = "declined"
    NOT_RUN = "not_run"
    FLAKY = "flaky"
    UNFINISHED = "unfinished"

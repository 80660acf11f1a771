"""What `learn` found in many runs, and what each new rule would have done to them."""

from typing import Any, Literal, Self

from pydantic import model_validator

from .base import Record
from .proposals import Decision

Obstacle = Literal["hidden_value", "masked_value", "missing_input", "unmeasured", "unreadable"]
"""Why a run could not be replayed."""


class RunExample(Record):
    """One run's failure. Secrets are masked, and a long value is cut to a short text."""

    run_id: str
    message: str
    values: dict[str, Any]


class FailureGroup(Record):
    """The failures of one claim, one check, or one rule of a tool."""

    kind: Literal["claim", "check", "call"]
    name: str
    """The text of the claim or of the tool's rule, or the name of the check."""
    tool: str | None = None
    runs: int
    """In how many runs it failed, even if the agent then mended it."""
    examples: list[RunExample]
    rejected: list[Decision]
    """The proposals for it that the gate rejected, and the proposer's error if it had one."""


class NotReplayed(Record):
    """Runs of which it is not known whether a rule would fail them."""

    reason: Obstacle
    message: str
    """What was lacking in the first of them."""
    runs: int
    run_ids: list[str]
    """The first few."""


class LearnedRule(Record):
    """An admitted rule. Each run that passed is in exactly one of its four counts."""

    handler: str
    """The text that would join the contract."""
    advisory: bool
    """It fails only answers that the contract already fails."""
    group: int
    """The index in `Learning.groups` of the failures that it was proposed for."""
    would_fail: int
    """The runs that pass the contract, and would not with this rule."""
    examples: list[RunExample]
    """The first few of those."""
    unaffected: int
    already_failing: int
    """The runs that passed an earlier contract, and fail this one even without the rule."""
    not_replayed: list[NotReplayed]


class Learning(Record):
    """What `learn` returns. It survives JSON unchanged, and the command `adopt` reads it."""

    learning_format: Literal[1] = 1
    runs: int
    """The finished runs that were read."""
    passed: int
    unfinished: int
    """The runs that were left out, since they have no verdict yet."""
    supplied: list[str]
    """The contract's inputs that a probe, the caller or a guard supplied in those runs."""
    groups: list[FailureGroup]
    """The recurring failures that the proposer was asked about, the commonest first."""
    other_groups: int
    """How many more recurring failures there are."""
    rules: list[LearnedRule]

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if any(rule.group not in range(len(self.groups)) for rule in self.rules):
            raise ValueError("a rule names a group that is not there")
        return self

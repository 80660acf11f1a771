"""What a proposer must offer, and what it is given."""

from collections.abc import Awaitable, Mapping
from typing import Protocol, Self, runtime_checkable

from .._models.exchange import Failure
from .._models.kinds import Kind


@runtime_checkable
class Narratia(Protocol):
    """Proposes lasting rules from repeated failures. What it returns is untrusted text."""

    def generalize(
        self, failures: list[Failure], contract: str, inherited_handlers: list[str], /
    ) -> list[str] | Awaitable[list[str]]:
        """One `when` block per item. `inherited_handlers` are the blocks already in force."""


class ContractText(str):
    """A contract's text with its inputs, which depend on its packs and probes too."""

    inputs: Mapping[str, Kind]

    @classmethod
    def of(cls, text: str, inputs: Mapping[str, Kind]) -> Self:
        made = cls(text)
        made.inputs = dict(inputs)
        return made

"""What a proposer must offer, and what it is given."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol, Self, runtime_checkable

from .._agents.replies import ModelReply, text_of
from .._contract import Contract
from .._models.exchange import Failure
from .._models.kinds import Kind
from .._models.validation import Function, checked
from .._models.values import written
from .._support.calls import call
from .._support.text import count, excerpt
from .reading import find_proposals


@runtime_checkable
class Narratia(Protocol):
    """Proposes lasting rules from repeated failures. What it returns is untrusted text."""

    def generalize(
        self, failures: list[Failure], contract: str, inherited_handlers: list[str], /
    ) -> list[str] | Awaitable[list[str]]:
        """Propose rules that would prevent the failures. It may be sync or async.

        Args:
            failures: The claims, checks and calls that keep failing and, on a second try, the
                rejected proposals.
            contract: The contract's text.
            inherited_handlers: The `when` blocks that are already in force.

        Returns:
            One `when` block per item. A single string counts as one proposal.
        """


class ContractText(str):
    """A contract's text with its inputs, which depend on its packs and probes too."""

    inputs: Mapping[str, Kind]

    @classmethod
    def of(cls, text: str, inputs: Mapping[str, Kind]) -> Self:
        made = cls(text)
        made.inputs = dict(inputs)
        return made


_MAX_LISTED = 20

_TASK = """\
An agent keeps failing the same checks. Propose one lasting rule for each, which would prevent it.

A rule is a `when` line with one or more `require` or `forbid` lines indented under it:

when NAME is "some text"
  forbid OTHER is above 50

Comparisons: is, is not equal to, is above, is below, is not above, is not below. Join them with
`and` or `or`. Put text in double quotes. Write no symbols such as > or =, and no brackets."""


class NarratiaReference:
    """A `Narratia` that prompts a model, and finds the rules in its reply.

    Args:
        complete: A function, sync or async, from a prompt to the model's reply.

    Raises:
        OptionError: `complete` is no function.
    """

    def __init__(self, complete: Callable[[str], ModelReply | Awaitable[ModelReply]]) -> None:
        checked(Function, complete, "complete")
        self._complete = complete

    async def generalize(
        self, failures: list[Failure], contract: str, inherited_handlers: list[str]
    ) -> list[str]:
        """Ask the model once for rules that would prevent the failures.

        Args:
            failures: The claims, checks and calls that keep failing and, on a second try, the
                rejected proposals.
            contract: The contract's text.
            inherited_handlers: The `when` blocks that are already in force.

        Returns:
            The `when` blocks, and then whatever else looks like a rule, so that the gate records
                it. A reply that holds no block, and does not say NONE, is returned whole.
        """
        reply = await call(self._complete, _prompt(failures, contract, inherited_handlers))
        return find_proposals(text_of(reply))


def _prompt(failures: list[Failure], contract: str, handlers: list[str]) -> str:
    inputs: Mapping[str, Kind]
    if isinstance(contract, ContractText):
        inputs = contract.inputs
    else:
        inputs = Contract(contract).inputs
    rejected = [failure for failure in failures if "proposal" in failure]
    failing = [failure for failure in failures if "proposal" not in failure]
    rejections = []
    for failure in rejected[:_MAX_LISTED]:
        rejections.append(f"{_one_line(failure['proposal'])}: {_one_line(failure['message'])}")
    lists = {
        "Use only these names:": [f"{name} ({kind})" for name, kind in inputs.items()],
        "Do not repeat these rules:": [_one_line(handler) for handler in handlers[-_MAX_LISTED:]],
        "These checks keep failing:": _described(failing[:_MAX_LISTED]),
        "These proposals were rejected, so propose something else:": rejections,
    }
    sections = [_TASK, f"Your rule must not contradict the contract:\n{contract}"]
    for heading, items in lists.items():
        if items:
            sections.append("\n- ".join([heading, *items]))
    sections.append("Reply with the rules only, or with NONE.")
    return "\n\n".join(sections)


def _described(failures: list[Failure]) -> list[str]:
    """An item for each thing that fails, with a line for each example of it."""
    examples: dict[str, list[str]] = {}
    for failure in failures:
        heading = _one_line(failure["claim"])
        if "tool" in failure:
            heading += f" (a rule of the tool {_one_line(failure['tool'])})"
        if "runs" in failure:
            heading += f" (failed in {count(failure['runs'], 'run')})"
        example = _one_line(failure["message"])
        if failure["values"]:
            example += f" Values: {_one_line(written(failure['values']))}"
        examples.setdefault(heading, []).append(example)
    return ["\n  ".join([heading, *lines]) for heading, lines in examples.items()]


def _one_line(text: str) -> str:
    return excerpt(" ".join(text.split()), 400)

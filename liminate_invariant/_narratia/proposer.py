"""What a proposer must offer, and what it is given."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol, Self, runtime_checkable

from .._agents.replies import Reply, text_of, without_reasoning
from .._contract import Contract
from .._models.exchange import Failure
from .._models.kinds import Kind
from .._models.validation import Function, checked
from .._support.calls import call
from .._support.text import excerpt


@runtime_checkable
class Narratia(Protocol):
    """Proposes lasting rules from repeated failures. What it returns is untrusted text."""

    def generalize(
        self, failures: list[Failure], contract: str, inherited_handlers: list[str], /
    ) -> list[str] | Awaitable[list[str]]:
        """Propose rules that would prevent the failures. It may be sync or async.

        Args:
            failures: The claims that keep failing and, on a second try, the rejected proposals.
            contract: The contract's text.
            inherited_handlers: The `when` blocks that are already in force.

        Returns:
            One `when` block per item.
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

_BULLET = re.compile(r"^(?:[-*>]|\d{1,3}[.)])\s+")
_HEADER = re.compile(r"(?:inherited\s+)?when\s", re.IGNORECASE)
_RULE = re.compile(r"(?:inherited\s+)?(?:require|forbid)\s", re.IGNORECASE)
_SAME_LINE = re.compile(r"[:,]?\s+(?:then\s+)?(?=(?:require|forbid)\s)", re.IGNORECASE)


class NarratiaReference:
    """A `Narratia` that prompts a model, and finds the rules in its reply.

    Args:
        complete: A function, sync or async, from a prompt to the model's reply.

    Raises:
        OptionError: `complete` is no function.
    """

    def __init__(self, complete: Callable[[str], Reply | Awaitable[Reply]]) -> None:
        checked(Function, complete, "complete")
        self._complete = complete

    async def generalize(
        self, failures: list[Failure], contract: str, inherited_handlers: list[str]
    ) -> list[str]:
        """Ask the model once for rules that would prevent the failures.

        Args:
            failures: The claims that keep failing and, on a second try, the rejected proposals.
            contract: The contract's text.
            inherited_handlers: The `when` blocks that are already in force.

        Returns:
            One `when` block per item. A reply that holds none, and does not say NONE, is returned
                whole, so that the gate records it.
        """
        reply = await call(self._complete, _prompt(failures, contract, inherited_handlers))
        return _proposals(text_of(reply))


def _prompt(failures: list[Failure], contract: str, handlers: list[str]) -> str:
    inputs: Mapping[str, Kind]
    inputs = contract.inputs if isinstance(contract, ContractText) else Contract(contract).inputs
    rejected = [failure for failure in failures if "proposal" in failure]
    lists = {
        "Use only these names:": [f"{name} ({kind})" for name, kind in inputs.items()],
        "Do not repeat these rules:": [_one_line(handler) for handler in handlers[-_MAX_LISTED:]],
        "These checks keep failing:": [
            f"{_one_line(failure['claim'])}: {_one_line(failure['message'])}"
            for failure in failures[:_MAX_LISTED]
            if "proposal" not in failure
        ],
        "These proposals were rejected, so propose something else:": [
            f"{_one_line(failure['proposal'])}: {_one_line(failure['message'])}"
            for failure in rejected[:_MAX_LISTED]
        ],
    }
    sections = [_TASK, f"Your rule must not contradict the contract:\n{contract}"]
    sections += ["\n- ".join([heading, *items]) for heading, items in lists.items() if items]
    return "\n\n".join([*sections, "Reply with the rules only, or with NONE."])


def _one_line(text: str) -> str:
    return excerpt(" ".join(text.split()), 400)


def _proposals(reply: str) -> list[str]:
    text = without_reasoning(reply).strip()
    blocks: list[list[str]] = []
    depth, flat = None, True
    for raw in text.splitlines():
        indent, line = _undecorated(raw)
        if raw.lstrip().startswith("```") and not _HEADER.match(line):
            depth = None
        elif _HEADER.match(line):
            depth, flat = indent, True
            blocks.append(_split_once(line))
        # Any indented line is kept: dropping one would admit a rule that nobody proposed.
        elif depth is not None and line and (indent > depth or (flat and _RULE.match(line))):
            blocks[-1].append(line)
            flat = flat and indent <= depth
        elif line:
            depth = None
    found = ["\n  ".join(block) for block in blocks if len(block) > 1]
    # A reply without a block goes to the gate whole, so that it is recorded and gets a reason.
    return found or ([] if text.strip("`.*").upper() in ("", "NONE") else [text])


def _undecorated(raw: str) -> tuple[int, str]:
    indent = len(raw) - len(raw.lstrip())
    return indent, _BULLET.sub("", raw.strip()).strip("`")


def _split_once(line: str) -> list[str]:
    """A header, and the rule that a model put on the same line."""
    for found in _SAME_LINE.finditer(line[:2_000]):
        if line.count('"', 0, found.start()) % 2 == 0:
            return [line[: found.start()], line[found.end() :]]
    return [line]

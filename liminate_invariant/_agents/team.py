"""Several agents under one contract. To the loop, a team is one agent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, InstanceOf

from .._core.messages import AgentReply
from .._models.approvals import Approval, Pause
from .._models.errors import OptionError, did_you_mean
from .._models.exchange import Agent, AgentResponse, AgentTask, Failure, MemberReport, Usage
from .._models.validation import (
    Function,
    ReadAs,
    Text,
    Wanted,
    check_fields,
    listed,
    validated,
    where,
)
from .._models.values import copy_json, normalize_key
from .._support.calls import task_group
from .calling import MEMBER, USER_ERRORS, MemberFailed, answer_of

_Owned = Annotated[
    Iterable[str],
    ReadAs(tuple[Text, ...]),
    BeforeValidator(listed),
    where(len),
    Wanted('a list of one or more inputs, such as ["amount"]', collection=True),
]


@dataclass(frozen=True, slots=True)
class Member:
    """An agent, and the inputs that it alone supplies or, if a probe measures them, answers for.

    Args:
        agent: Any agent that `run` takes.
        owns: The names of those inputs.
    """

    agent: Annotated[Agent, ReadAs(Function)]
    owns: _Owned

    def __post_init__(self) -> None:
        check_fields(self)


_Members = Annotated[
    Mapping[Text, InstanceOf[Member]],
    where(len),
    Wanted(
        'a mapping of names to members, such as {"pricing": Member(agent, ["amount"])}',
        collection=True,
    ),
]


class Team:
    """Asks its members side by side, and then again only those whose claims fail.

    It keeps nothing between calls, so concurrent runs can share it.

    A member's task holds only its own `wanted`, `failures`, `previous` and `memory`. If a member
    raises an exception, the others are cancelled and the run ends as `agent_error`. `agent_timeout`
    applies to the team as a whole. Under a budget, a member that returns a plain mapping need not
    report usage. A team cannot have an `output` type.

    `result.usage_by_member` has each member's tokens, and `CycleReport.members` has their answers.
    An answer that is kept from an earlier cycle gives no coverage evidence.

    Args:
        members: Each `Member` by name. Every input that no probe measures needs exactly one owner.
    """

    @validated
    def __init__(self, members: _Members) -> None:
        self._members = dict(members)
        self._owners: dict[str, str] = {}
        for name, member in members.items():
            for owned in member.owns:
                owner = self._owners.setdefault(normalize_key(owned), name)
                if owner != name:
                    raise OptionError(f"{owner!r} and {name!r} both own {owned!r}.")

    async def __call__(self, task: AgentTask) -> AgentResponse:
        kept: dict[str, Any] = copy_json(task.memory) or {}
        never_asked = self._members.keys() - kept.keys()
        due = self._due(task, kept) | never_asked
        responses: dict[str, AgentReply] = {}
        errors: dict[str, BaseException] = {}
        owned = self._inputs_by_member(task)
        told = self._failures_by_member(task)

        async def ask(name: str) -> None:
            MEMBER.set(name)  # Each task has a context of its own.
            try:
                own_task = _task_for(name, task, kept, owned[name], told[name])
                responses[name] = await answer_of(self._members[name].agent, own_task)
            except USER_ERRORS as error:
                errors[name] = error
                group.cancel_scope.cancel()

        async with task_group(wait=True) as group:
            for name in sorted(due):
                group.start_soon(ask, name)
        reports = {name: _report(owned[name], responses.get(name)) for name in self._members}
        for name, error in errors.items():
            raise MemberFailed(name, reports) from error
        return self._merge(task, kept, responses, reports)

    def _concerned(self, failure: Failure) -> set[str]:
        if "member" in failure:
            return {failure["member"]} & self._members.keys()
        names = map(normalize_key, failure.get("inputs", ()))
        return {self._owners[name] for name in names if name in self._owners}

    def _due(self, task: AgentTask, kept: Mapping[str, Any]) -> set[str]:
        """The members that must be asked again."""
        everyone = set(self._members)
        paused = _paused(kept)
        waited = _has_waited(task)
        if task.resuming and paused:
            # Within one cycle, a member that is asked again would repeat its effects.
            in_this_cycle = any(kept[name]["paused_in"] == task.cycle for name in paused)
            if in_this_cycle or not waited:
                return paused
        if waited:  # A call's record does not say whose it was.
            return everyone
        at_fault: set[str] = set()
        for failure in task.failures:
            if failure["kind"] in ("claim", "flaky", "effect"):
                # A failure that nobody owns, such as a shared test run, may be anyone's to mend.
                at_fault |= self._concerned(failure) or everyone
        if not at_fault:
            return everyone
        return at_fault | paused

    def _inputs_by_member(self, task: AgentTask) -> dict[str, list[str]]:
        owned: dict[str, list[str]] = {member: [] for member in self._members}
        for name in (*task.wanted, *task.measured):
            owner = self._owners.get(normalize_key(name))
            if owner is not None:
                owned[owner].append(name)
        return owned

    def _failures_by_member(self, task: AgentTask) -> dict[str, list[Failure]]:
        """A failure that nobody owns is told to all."""
        told: dict[str, list[Failure]] = {member: [] for member in self._members}
        for failure in task.failures:
            for member in self._concerned(failure) or self._members:
                told[member].append(failure)
        return told

    def _owns(self, member: str, name: str) -> bool:
        return self._owners.get(normalize_key(name)) == member

    def _merge(
        self,
        task: AgentTask,
        kept: dict[str, Any],
        responses: Mapping[str, AgentReply],
        reports: dict[str, MemberReport],
    ) -> AgentResponse:
        wanted = set(map(normalize_key, task.wanted))
        measured = set(map(normalize_key, task.measured))
        claims: dict[str, Any] = {}
        for name in self._members:
            if name in responses:
                memory = responses[name].memory
                if memory is None:
                    memory = kept.get(name, {}).get("memory")
                kept[name] = {"answer": reports[name].answer, "memory": memory}
                if responses[name].paused:
                    kept[name]["paused_in"] = task.cycle
            for key, value in kept[name]["answer"].items():
                foreign = normalize_key(key) in wanted and not self._owns(name, key)
                # What a member once said of the ground is no statement about today's.
                outdated = normalize_key(key) in measured and name not in responses
                # One member's null must not hide what another gives under the same key.
                if not foreign and not outdated and claims.get(key) is None:
                    claims[key] = value
        usage = sum((report.usage for report in reports.values()), Usage())
        refusals = []
        for name, reply in sorted(responses.items()):
            if reply.declined:
                refusals.append(f"{name}: {reply.declined}")
        last_words = []
        for name, reply in responses.items():
            if reply.last_words:
                last_words.append(f"{name}: {reply.last_words}")
        return AgentResponse(
            claims,
            usage,
            memory=kept,
            members=reports,
            last_words="\n".join(last_words),
            declined=" ".join(refusals) or None,
            paused=_one_pause(responses),
        )


def check_owners(team: Team, inputs: Iterable[str], measured: Iterable[str]) -> None:
    """Raise unless every input that no probe measures has an owner."""
    owners = team._owners  # noqa: SLF001
    known = {normalize_key(name): name for name in inputs}
    for owned, member in owners.items():
        if owned not in known:
            hint = did_you_mean(owned, known.values())
            raise OptionError(f"{member!r} owns {owned!r}, which no claim reads.{hint}")
    for key in known.keys() - owners.keys() - set(map(normalize_key, measured)):
        raise OptionError(f"No member of the team owns {known[key]!r}, and no probe measures it.")


def _task_for(
    member: str,
    task: AgentTask,
    team: Mapping[str, Any],
    owned: list[str],
    failures: list[Failure],
) -> AgentTask:
    kept = team.get(member, {})
    own = {
        "member": member,
        "wanted": {name: task.wanted[name] for name in owned if name in task.wanted},
        "failures": copy_json(failures),
        "previous": copy_json(kept.get("answer")),
        "memory": copy_json(kept.get("memory")),
    }
    if task.resuming:
        own["resuming"] = _decision_for(member, task.resuming, _paused(team))
    return task.model_copy(update=own)


def _report(owned: list[str], response: AgentReply | None) -> MemberReport:
    if response is None:
        return MemberReport(owns=owned, asked=False)
    answer = {} if response.problem or response.declined else response.claims
    return MemberReport(
        owns=owned,
        asked=True,
        bare=response.bare,
        answer=answer,
        problem=response.problem,
        usage=response.usage,
    )


def _paused(kept: Mapping[str, Any]) -> set[str]:
    return {name for name, own in kept.items() if "paused_in" in own}


def _has_waited(task: AgentTask) -> bool:
    """Whether a guarded call lacked approval in the cycle before."""
    for call in task.calls:
        if call.cycle == task.cycle - 1 and call.outcome == "blocked" and call.approval:
            return True
    return False


def _one_pause(responses: Mapping[str, AgentReply]) -> Pause | None:
    """An agent stops at one pause at a time, so those of several members are put as one."""
    pauses = {name: reply.paused for name, reply in sorted(responses.items()) if reply.paused}
    if len(pauses) > 1:
        return Pause(arguments={name: pause.model_dump() for name, pause in pauses.items()})
    return next(iter(pauses.values()), None)


def _decision_for(member: str, decision: Approval, paused: set[str]) -> Approval | None:
    if member not in paused:
        return None
    if len(paused) == 1:
        return decision
    return decision.model_copy(update=decision.arguments.get(member))

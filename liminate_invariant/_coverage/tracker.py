"""The public `CoverageTracker`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, SkipValidation

from liminate_coverage import (
    CoverageError,
    CoverageReport,
    CoverageRequest,
    Evidence,
    Graph,
    Invariant,
    Suggestion,
    resolve,
    suggest_tests,
    validate,
)

from .._contract import ContractSource, as_contract, bind
from .._guards.attempts import Tool
from .._guards.declared import check_declared
from .._guards.declaring import SyncFunction
from .._guards.guard import AGuard, Guard
from .._guards.sessions import DELEGATED, RETRYING, setting
from .._guards.tools import state_of
from .._models.errors import OptionError, did_you_mean
from .._models.evidence import Drift
from .._models.exchange import Failure
from .._models.result import SkippedRule
from .._models.validation import Flag, ReadAs, Wanted, checked, one_or_more, validated
from .._support.clock import utc_today
from .._support.files import write_atomically
from .derive import DerivedGuard, derive_contract, derive_graph
from .evidence import MAX_RECORDS, contract_judge, contract_of
from .fields import is_from_rules
from .left_out import skipped, with_left_out
from .state import TrackerState
from .tracker_file import dump_tracker, load_tracker

_Refusals = Annotated[
    type[BaseException] | Iterable[type[BaseException]],
    ReadAs(tuple[type[BaseException], ...]),
    BeforeValidator(one_or_more),
    Wanted("a list of exception classes", collection=True),
]


@dataclass(slots=True)
class ScopeResult:
    """What `tracker.scope()` gives."""

    unmet: list[Failure] = field(default_factory=list)
    """Once the block has ended, the cumulative lower bounds that were not reached."""


class CoverageTracker:
    """Gathers evidence over many runs, which may share it across tasks and threads.

    It keeps the latest three passing and three failing records of each obligation, or two of each
    if there are more than 1,666 obligations. A pass never pushes out a failure. The witness of a
    run's record is `contract:DIGEST/run:ID/cycle:N`.

    An invariant's `field` names an input, or a field of one, such as `total of order`. An answer
    gives evidence only if a claim that reads that value passes, or fails because of it. To tell
    that, the tracker looks among the constants of the invariant and the claim, and between them,
    for a value that would pass. These give no evidence:

    - a value that is invalid, or whose claim is flaky or unknown;
    - a count other than N - 1, N and N + 1;
    - a list, under a membership invariant;
    - a `field` that invariants on two unguarded effects share, since an answer does not say which
      effect it is for. Give each of those effects its own tracker.

    Args:
        graph: The agents, the effects, and the ways from one to the other.
        invariants: The rules on those effects.
        evidence: Records to start with.

    Raises:
        CoverageError: The graph, an invariant or a record is bad.
    """

    def __init__(
        self,
        graph: Graph | Mapping[str, Any],
        invariants: Iterable[Invariant | Mapping[str, Any]],
        evidence: Iterable[Evidence | Mapping[str, Any]] = (),
    ) -> None:
        request = validate({"graph": graph, "invariants": list(invariants), "evidence": []})
        self._state = TrackerState(request)
        self.add(evidence)

    @classmethod
    def from_contract(
        cls,
        contract: ContractSource,
        effect: str = "answer",
        *,
        probes: Iterable[str] = (),
        delegated: bool = False,
    ) -> Self:
        """Make a tracker with invariants for each of a contract's claims.

        A comparison of a value, a sum or a count with a limit becomes a bound, and a choice of
        values becomes a membership. Any other claim becomes an invariant that must be seen both to
        hold and to refuse. A `when` or a `choose` holds only if it is entered, and a rule on each
        item only if there is an item.

        Args:
            contract: The rules, as text, the `Path` of a file, or a `Contract`.
            effect: The name of the graph's one effect, which one agent reaches at once and by
                retry.
            probes: The names of the probes. They matter only where the contract leaves one
                unquoted.
            delegated: Whether the agent's first try goes through a team's member.

        Returns:
            The tracker. Its `skipped` lists the claims that it leaves out.

        Raises:
            ContractError: The contract cannot be read.
            OptionError: `effect` is no usable name.
        """
        rules = bind(as_contract(contract), tuple(probes), utc_today())
        derived = derive_contract(rules, effect)
        tracker = cls(derive_graph(effect, delegated=delegated), derived.invariants.values())
        tracker_state(tracker).use_judges(
            {effect: contract_judge(rules.contract.digest)}, derived.skipped
        )
        return tracker

    @classmethod
    def from_guard(cls, guard: Guard, *, modes: Iterable[str] = ("DIRECT", "RETRY")) -> Self:
        """Make a tracker for a guard's rules. The guard's calls and audits then give it evidence.

        Contracts give invariants as for `from_contract`. A `Limit` gives a bound on its total or
        count, and `after` gives an order. `approve_if` must be seen both to let a call run and to
        make one wait. A call that a person approved is no evidence for it.

        Args:
            guard: The guard, with all its rules declared. Each of its tools is an effect.
            modes: How the graph's one agent reaches them. Add `"DELEGATED"` for a team. An audit
                gives only `"DIRECT"` evidence.

        Returns:
            The tracker. Its `skipped` lists the rules that it leaves out.

        Raises:
            OptionError: No rule gives an invariant.
            CoverageError: A mode is not known.
        """
        checked(AGuard, guard, "guard")
        check_declared(state_of(guard))
        derived = DerivedGuard(guard)
        if not derived.invariants:
            why = "".join(f" {rule.name}: {rule.reason}." for rule in derived.skipped[:10])
            raise OptionError(f"The guard has no contract, limit, order or approval.{why}")
        if isinstance(modes, str):
            modes = [modes]
        graph = derived.graph(list(modes))
        tracker = cls(graph, derived.invariants.values())
        tracker_state(tracker).watch(guard, derived)
        return tracker

    def watch(self, guard: Guard) -> None:
        """Take evidence from a guard's calls and audits, as a tracker from `from_guard` does.

        A declared invariant gets evidence this way only if it is about the values of a single call.

        Args:
            guard: The guard, with all its rules declared. An effect is its tool of that name.

        Raises:
            OptionError: No invariant is about any of its tools.
        """
        checked(AGuard, guard, "guard")
        check_declared(state_of(guard))
        if set(guard.tools).isdisjoint(self._state.obligations.surfaces.values()):
            raise OptionError("No invariant of the tracker has a tool of this guard as its effect.")
        if not self._state.is_watching(guard):
            self._state.watch(guard, DerivedGuard(guard))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a tracker back.

        Args:
            path: A file that `save` wrote, or any resolver request.

        Returns:
            A tracker with the file's graph, invariants and evidence.

        Raises:
            CoverageError: The file is no request, or has a key or version that is not known.
            OSError: It cannot be read.
        """
        request = load_tracker(Path(path).read_bytes())
        return cls(request.graph, request.invariants, request.evidence)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `request()` to a file, whole or not at all. `drift` is not saved.

        Args:
            path: The file, which is replaced if it exists.

        Raises:
            OSError: It cannot be written.
        """
        write_atomically(Path(path), dump_tracker(self.request()))

    def add(self, evidence: Iterable[Evidence | Mapping[str, Any]]) -> None:
        """Take in records from elsewhere, such as another process's cycle reports.

        Args:
            evidence: The records, as models or mappings.

        Raises:
            CoverageError: A record is bad, or belongs to no obligation. None is then kept.
        """
        if isinstance(evidence, Evidence | Mapping):
            evidence = [evidence]
        records = list(evidence)
        spec = self._state.obligations
        accepted: list[Evidence] = []
        # The records of many runs may be more than one request can hold.
        for start in range(0, len(records), MAX_RECORDS):
            part = records[start : start + MAX_RECORDS]
            given = {"graph": spec.graph, "invariants": spec.invariants, "evidence": part}
            try:
                resolve(given)  # Refuses a record without an obligation before any is kept.
            except CoverageError as error:
                if start:
                    error.add_note(f"The place is counted from record {start:,}.")
                raise
            accepted += validate(given).evidence
        self._state.store.add(accepted)

    @validated
    def effect(
        self,
        surface: SkipValidation[str],
        *,
        enforce: Flag = True,
        refuses: _Refusals = (),
        allow_negative: Flag = False,
        failed_if: Annotated[Callable[[Any], object], ReadAs(SyncFunction)] | None = None,
        repeatable: Flag = False,
    ) -> Callable[[Tool], Tool]:
        """Guard a tool: check an effect's invariants before each of its calls.

        A call is blocked if it would break an invariant, or if its field is missing or invalid. A
        near miss of a listed value, such as in case or spacing, is always blocked. Under a
        `Sequence`, the earlier effect must have succeeded, so a tool that returns text needs
        `failed_if`. A cycle with a blocked call cannot converge.

        Every call must be in a run with this tracker, or in a `scope`. Totals begin at zero in
        each, except that a run inside another run shares its totals. They survive a resume, but if
        the process died while its agent was at work, a run without a store blocks its effects. A
        lower bound on a total counts the calls that succeeded, and those with an unknown outcome
        and a negative amount.

        A guarded effect gets no evidence from claims, and a contract cannot read its calls as
        `NAME-calls`. Derived invariants on a total, a difference or a whole claim are not enforced,
        and `skipped` lists them.

        With `enforce=False`, a tool's refusal covers a bound only if the value is within 1 of the
        limit. To watch a tool that has a `Guard`, put this decorator above `@guard.tool`, with
        `refuses=EffectBlocked`. A refusal of any size then counts if the guard's rule is as tight
        as the bound.

        Args:
            surface: The id of an effect in the graph.
            enforce: If true, a violating call raises `EffectBlocked` and does not run. If false,
                every call runs, and the guard only notes whether the tool refused it.
            refuses: With `enforce=False`, the exceptions by which the tool refuses a call.
            allow_negative: Whether a negative amount makes room under a cumulative cap.
            failed_if: Tells from the tool's result that it did nothing, as for `Guard.tool`.
            repeatable: Whether a later cycle of a run may make the same call again. Otherwise it
                gets the first call's result, and the tool does not run.

        Returns:
            A decorator for a plain function, sync or async.

        Raises:
            OptionError: The graph has no such effect, or the arguments do not fit together.
        """
        effects = [node.id for node in self._state.obligations.graph.nodes if node.type == "effect"]
        if surface not in effects:
            hint = did_you_mean(str(surface), effects) or ' Write @tracker.effect("NAME").'
            raise OptionError(f"The graph has no effect {surface!r}.{hint}")
        kinds = tuple(refuses) if isinstance(refuses, Iterable) else (refuses,)
        if enforce and kinds:
            raise OptionError("refuses is for a guard that only watches: pass enforce=False.")
        self._state.guarded.add(surface)
        for one in self._state.obligations.invariants:
            if one.effect == surface and is_from_rules(one):
                reason = "tracker.effect cannot read it from a call"
                self._state.leave_out([skipped(one.id, reason)])

        def decorate(tool: Tool) -> Tool:
            return self._state.effects.wrap(
                surface,
                tool,
                shadow=not enforce,
                refuses=kinds,
                allow_negative=allow_negative,
                failed_if=failed_if,
                repeatable=repeatable,
            )

        return decorate

    @contextmanager
    def scope(self) -> Iterator[ScopeResult]:
        """Open a session for guarded calls outside a run. Totals and counts start at zero.

        Yields:
            An object whose `unmet` lists, once the block has ended, the lower bounds on totals that
                were not reached.

        Raises:
            InvariantError: The block is inside a run or another scope of this tracker.
        """
        scope = ScopeResult()
        with self._state.effects.scope(scope.unmet):
            yield scope

    def delegated(self) -> AbstractContextManager[None]:
        """Count the guarded calls in a `with` block as made by a delegate."""
        return setting(DELEGATED, True)

    def retrying(self) -> AbstractContextManager[None]:
        """Count the guarded calls in a `with` block as a retry."""
        return setting(RETRYING, True)

    def drop_other_contracts(self, contract: ContractSource) -> int:
        """Delete the evidence of runs under any other contract. That of guards stays.

        Args:
            contract: The contract whose evidence is kept.

        Returns:
            How many records were dropped.

        Raises:
            ContractError: The contract cannot be read.
        """
        kept = (None, as_contract(contract).digest)
        return self._state.store.remove(lambda witness: contract_of(witness) not in kept)

    def request(self) -> CoverageRequest:
        """The graph, the invariants and the evidence so far, as the resolver takes them."""
        request = self._state.obligations.request(self._state.store.evidence())
        return with_left_out(request, self.skipped, self._state.obligations.entrypoint)

    def report(self) -> CoverageReport:
        """Which obligations the evidence so far covers, and which it does not."""
        return resolve(self.request())

    def suggestions(self) -> list[Suggestion]:
        """For each gap, a test that would close it."""
        return suggest_tests(self._state.obligations.request(self._state.store.evidence()))

    @property
    def skipped(self) -> list[SkippedRule]:
        """The rules that coverage leaves out, and why. Reports count each as uncovered.

        They are Python checks, an `output` type, rules that read a `Hidden` value or are outside
        their dates, rules beyond the first 99 invariants, and rules added after the tracker was
        made. Checks and hidden values are listed once a run or a call has met them. In JSON, these
        rules are invariants on the effect `(left out)`.
        """
        return list(self._state.skipped.values())

    @property
    def drift(self) -> list[Drift]:
        """The latest sighting of each thing that the graph declares unreachable."""
        return self._state.store.drift()


def tracker_state(tracker: CoverageTracker) -> TrackerState:
    return tracker._state  # noqa: SLF001

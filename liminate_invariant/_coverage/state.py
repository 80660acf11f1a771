"""What a tracker holds, and how runs, guards and stores add to it."""

import weakref
from collections.abc import Iterable, Mapping, Sequence

from liminate_coverage import CoverageRequest, Evidence

from .._contract import Rules
from .._guards.guard import Guard
from .._guards.tools import state_of
from .._models.evidence import Drift, Findings
from .._models.result import SkippedRule
from .claims import claim_bindings
from .derive import DerivedGuard, derive_contract
from .effects import EffectGuard
from .evidence import EvidenceStore, Obligations, contract_judge
from .fields import is_from_guard
from .guards import HIDDEN, GuardEvidence
from .left_out import rules_left_out, skipped, without_left_out
from .merging import todays_texts


class TrackerState:
    """The private state of a `CoverageTracker`, which `tracker_state(tracker)` returns.

    A *judge* here is the name of one version of the rules, made from the digest of their text.
    Evidence on an effect counts only if it came from that effect's current judge.
    """

    def __init__(self, request: CoverageRequest) -> None:
        self.skipped = {rule.name: rule for rule in rules_left_out(request.invariants)}
        request = without_left_out(request)
        self.obligations = Obligations(request.graph, list(request.invariants))
        self.store = EvidenceStore(self.obligations)
        self.guarded: set[str] = set()
        """The effects whose evidence comes from a guard."""
        self.judges: dict[str, str] = {}
        """The current judge of each effect."""
        self.effects = EffectGuard(self.obligations, self.keep)
        self._watchers: weakref.WeakKeyDictionary[Guard, GuardEvidence] = (
            weakref.WeakKeyDictionary()
        )

    def watch(self, guard: Guard, derived: DerivedGuard) -> None:
        watcher = GuardEvidence(self.obligations, guard, derived, self.keep, self.leave_out)
        self._watchers[guard] = watcher
        self.guarded.update(guard.tools)
        lacking = None
        if any(map(is_from_guard, self.obligations.invariants)):
            lacking = derived.lacking_in(self.obligations.by_id)
        self.use_judges(watcher.judges, lacking)
        state_of(guard).watch(watcher)

    def is_watching(self, guard: Guard) -> bool:
        return guard in self._watchers

    def meet(self, rules: Rules, checks: Iterable[str] = (), guard: Guard | None = None) -> None:
        """Make a run's rules the current judge, and note those that the tracker cannot cover."""
        invariants = self.obligations.invariants
        if guard is not None and guard not in self._watchers:
            unwatched = set(guard.tools) - self.guarded
            if any(one.effect in unwatched and is_from_guard(one) for one in invariants):
                self.watch(guard, DerivedGuard(guard))
        bound = claim_bindings(rules, self.obligations, self.guarded)
        effects = {binding.invariant.effect for binding in bound}
        if not effects:  # The contract may have lost the only rule that it had on them.
            effects = {one.effect for one in invariants if not is_from_guard(one)} - self.guarded
        lacking = None
        held = self.obligations.by_id
        for effect in sorted(effects):
            derived = derive_contract(rules, effect)
            if any(name in held and held[name].effect == effect for name in derived.invariants):
                lacking = derived.lacking_in(held)
                lacking += [skipped(name, "it is a Python check") for name in checks]
                for claim in rules.claims:
                    if not rules.hidden.isdisjoint(claim.inputs):
                        lacking.append(skipped(claim.name, HIDDEN, claim.line))
        self.use_judges(dict.fromkeys(effects, contract_judge(rules.contract.digest)), lacking)

    def use_judges(self, judges: Mapping[str, str], lacking: list[SkippedRule] | None) -> None:
        """Make these judges current. `lacking` lists their rules that no invariant covers.

        It is None if the user declared the invariants, since those need not repeat the rules.
        """
        is_new_text = not judges.items() <= self.judges.items()
        self.judges = {**self.judges, **judges}
        self.store.use_judges(self.judges)
        if lacking is not None:
            if is_new_text:
                self.skipped = {}
            self.leave_out(lacking)

    def leave_out(self, rules: Iterable[SkippedRule]) -> None:
        self.skipped.update({rule.name: rule for rule in rules})

    def keep(self, findings: Findings) -> None:
        self.store.add(findings.evidence, findings.drift)

    def merge(self, evidence: Sequence[Evidence], drift: Iterable[Drift] = ()) -> list[str]:
        """Add validated evidence from elsewhere. On each effect, only one judge's records count.

        Returns a sentence for each effect on which none count, as several judges could be current.
        """
        judges, doubts = todays_texts(self.obligations, self.store.evidence(), evidence)
        self.store.use_judges(judges | self.judges)
        self.store.add(evidence, drift)
        return [doubt for effect, doubt in doubts.items() if effect not in self.judges]

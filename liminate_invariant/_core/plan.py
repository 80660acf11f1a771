"""Works out, once for a contract, which claims read which probes."""

from collections.abc import Container, Mapping, Sequence
from operator import attrgetter

from .._contract import Rules, cached_per_contract, is_searched, words_of
from .._models.result import Basis, ClaimOutcome


class ProbePlan:
    """Which claims read which probes, worked out once for a contract."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.wanted = {
            name: kind for name, kind in rules.inputs.items() if name not in rules.supplied
        }
        self.words = words_of(rules, self.wanted)
        self.searched = [name for name in self.wanted if is_searched(rules, name)]
        self.probes_of: list[tuple[str, ...]] = []
        self.bases: list[Basis] = []
        for claim in rules.claims:
            probes = tuple(sorted(name for name in claim.inputs if name in rules.probes))
            self.probes_of.append(probes)
            self.bases.append(_basis(claim.inputs, probes, self.wanted))
        self.groups: dict[tuple[str, ...], list[int]] = {}
        """Claims that read the same probes, which can be evaluated in one go."""
        self.readers: dict[str, list[int]] = {name: [] for name in rules.probes}
        for index, probes in enumerate(self.probes_of):
            self.groups.setdefault(probes, []).append(index)
            for name in probes:
                self.readers[name].append(index)
        self.sampled = [index for index, probes in enumerate(self.probes_of) if probes]
        self.names = [claim.name for claim in rules.claims]
        self.first_passes: dict[int, ClaimOutcome] = {}
        """By claim index, the cached outcome of a claim that has passed in every cycle."""
        self.groups_of: dict[str, list[tuple[str, ...]]] = {name: [] for name in rules.probes}
        self.partners = {name: {name} for name in rules.probes}
        """The probes that some claim reads together with a probe, and that probe itself."""
        for probes in self.groups:
            for name in probes:
                self.groups_of[name].append(probes)
                self.partners[name].update(probes)
        self.families = _families(self.partners)
        """Probes whose samples are paired, directly or through others, have the same label here."""


def _families(partners: Mapping[str, set[str]]) -> dict[str, str]:
    families: dict[str, str] = {}
    for founder in partners:
        found = [founder]
        while found:
            name = found.pop()
            if name not in families:
                families[name] = founder
                found += partners[name]
    return families


def _basis(inputs: Sequence[str], probes: Sequence[str], wanted: Container[str]) -> Basis:
    from_agent = sum(name in wanted for name in inputs)
    if from_agent == len(inputs):
        return "agent"
    if from_agent:
        return "mixed"
    if probes:
        return "probe"
    return "given"


plan_for = cached_per_contract(ProbePlan, attrgetter("contract.text"))

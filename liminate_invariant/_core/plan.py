"""Which claims read which probes, worked out once for a contract."""

from .._contract import Rules, cached_per_contract
from .._models.result import Basis


class Plan:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.wanted = {n: kind for n, kind in rules.inputs.items() if n not in rules.probes}
        self.probes_of = [
            tuple(sorted(name for name in claim.inputs if name in rules.probes))
            for claim in rules.claims
        ]
        self.groups: dict[tuple[str, ...], list[int]] = {}
        """Claims that read the same probes, which can be evaluated in one go."""
        self.readers: dict[str, list[int]] = {name: [] for name in rules.probes}
        for index, probes in enumerate(self.probes_of):
            self.groups.setdefault(probes, []).append(index)
            for name in probes:
                self.readers[name].append(index)
        self.linked = {name: {name} for name in rules.probes}
        """The probes whose samples are paired with a probe's, directly or through others."""
        for probes in self.groups:
            together = set[str]().union(*(self.linked[name] for name in probes))
            self.linked.update(dict.fromkeys(together, together))
        self.bases: list[Basis] = [
            "agent" if not probes else "probe" if len(probes) == len(claim.inputs) else "mixed"
            for claim, probes in zip(rules.claims, self.probes_of, strict=True)
        ]


plan_for = cached_per_contract(Plan, lambda rules: rules.contract.text)

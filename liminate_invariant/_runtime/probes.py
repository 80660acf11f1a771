"""Joins the caller's probes to a contract: their names, their order and their baselines."""

import dataclasses
import graphlib
from collections.abc import Iterable, Mapping
from itertools import chain
from operator import attrgetter

from .._agents.calling import describe_probe
from .._contract import (
    Contract,
    Rules,
    cached_per_contract,
    check_outcomes,
    check_probe_annotation,
    probes_read,
    stored_settings,
)
from .._core.state import ProbeSpec
from .._models.errors import OptionError, did_you_mean
from .._models.probe import Probe
from .._models.values import normalize_key
from .._support.clock import CLOCK_NAMES

BEFORE = "-before"


def measured_names(contract: Contract, probes: Mapping[str, Probe]) -> tuple[str, ...]:
    """The names that these probes supply: their own, and each `NAME-before` that a claim reads."""
    pairs = {name: (name, name + BEFORE) for name, probe in probes.items() if probe.baseline}
    read: set[str] = set()
    if pairs:
        read.update(probes_read(contract, chain.from_iterable(pairs.values())))
    names: list[str] = []
    for name in probes:
        both = [one for one in pairs.get(name, ()) if one in read]
        names += both or [name]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise OptionError(f"{twice} is both a probe and another probe's baseline. Rename it.")
    return tuple(names)


def bind_probes(
    rules: Rules, probes: Mapping[str, Probe], samples: int
) -> tuple[dict[str, Probe], dict[str, ProbeSpec]]:
    """By input, its probe and what the core knows of that. `samples` is a baseline's default."""
    bound, specs = {}, {}
    for name, spelling in rules.probes.items():
        source = spelling if spelling in probes else spelling.removesuffix(BEFORE)
        probe = bound[name] = probes[source]
        if probe.outcomes:
            check_outcomes(rules.program, name, probe.outcomes)
        else:
            check_probe_annotation(rules.program, name, probe.fn)
        spec = describe_probe(name, probe)
        if source != spelling:
            after = tuple(_at_baseline(name, other, rules, probes) for other in probe.after)
            count = probe.samples or samples
            spec = ProbeSpec(
                samples=count,
                independent=True,
                outcomes=spec.outcomes,
                after=after,
                baseline_of=source,
                settings=dict(probe.settings),
            )
        specs[name] = spec
    return bound, resolve_order(specs, probes)


def _at_baseline(name: str, other: str, rules: Rules, probes: Mapping[str, Probe]) -> str:
    """What `name` waits for in the baseline phase, where in a cycle it waits for `other`."""
    if normalize_key(other + BEFORE) in map(normalize_key, rules.probes):
        return other + BEFORE
    for given, probe in probes.items():
        if normalize_key(given) == normalize_key(other) and describe_probe(given, probe).stateful:
            return other
    raise OptionError(
        f"{name} is to be measured after {other!r}, which does not run before the first cycle, so "
        "it would read what an earlier run left. Let its own command do both steps."
    )


def _check_trusted_names(rules: Rules) -> None:
    """Refuses a baseline or a clock that the agent would supply, and could so set as it likes."""
    names = [name for name in rules.inputs if name not in rules.supplied]
    for name in [*names, *dict(rules.text_words)]:
        key = normalize_key(name)
        if key in CLOCK_NAMES:
            raise OptionError(
                f"Nothing supplies {name}, so the agent would choose it. "
                "Supply it as a given value or by a probe."
            )
        if key.endswith(BEFORE) and _is_baseline(rules, key):
            raise OptionError(
                f"Nothing measures {name}, so the agent would vouch for its own baseline. "
                f"Give the probe {key.removesuffix(BEFORE)} baseline=True (--baseline on the "
                "command line), or supply the value. If it is no baseline, rename it."
            )


check_trusted_names = cached_per_contract(_check_trusted_names, attrgetter("contract.text"))


def _is_baseline(rules: Rules, key: str) -> bool:
    """False only for a name such as `best-before` that is in `inputs`, with no input `best`."""
    declared = {normalize_key(name) for name, _ in stored_settings(rules.contract).inputs}
    return key not in declared or key.removesuffix(BEFORE) in map(normalize_key, rules.inputs)


def resolve_order(specs: Mapping[str, ProbeSpec], given: Iterable[str]) -> dict[str, ProbeSpec]:
    """The specs, with each `after` checked and spelled as the inputs are.

    `given` also has the probes that no claim in force reads today, which nothing waits for.
    """
    inputs = {normalize_key(name): name for name in specs}
    known = list(given)
    known_keys = {*inputs, *map(normalize_key, known)}
    resolved = {}
    for name, spec in specs.items():
        keys = [normalize_key(other) for other in spec.after]
        for other in set(keys) - known_keys:
            raise OptionError(
                f"{name} is to run after {other!r}, which is no probe.{did_you_mean(other, known)}"
            )
        if keys:
            after = tuple(inputs[key] for key in keys if key in inputs)
            spec = dataclasses.replace(spec, after=after)
        resolved[name] = spec
    order = {name: spec.after for name, spec in resolved.items() if spec.after}
    if order:
        try:
            graphlib.TopologicalSorter(order).prepare()
        except graphlib.CycleError as error:
            circle = " before ".join(error.args[1])
            raise OptionError(f"These probes wait for each other: {circle}.") from None
    return resolved

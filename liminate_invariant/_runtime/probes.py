"""Joins the caller's probes to a contract: their names, their order and their baselines."""

import dataclasses
import graphlib
import json
from collections.abc import Iterable, Mapping

from .._agents.calling import describe_probe
from .._contract import Contract, Rules, probes_read, stored_settings, texts_compared_with
from .._core.state import ProbeSpec
from .._models.errors import OptionError, did_you_mean
from .._models.probe import Probe
from .._models.values import normalize_key

BEFORE = "-before"


def measured_names(contract: Contract, probes: Mapping[str, Probe]) -> tuple[str, ...]:
    """The names that these probes supply: their own, and each `NAME-before` that a claim reads."""
    names: list[str] = []
    for name, probe in probes.items():
        both = probes_read(contract, [name, name + BEFORE]) if probe.baseline else ()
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
        check_outcomes(rules, name, probe.outcomes)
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
    if any(p.baseline or getattr(p.fn, "expects_baselines", False) for p in probes.values()):
        for problem in vouched_baselines(rules):
            raise OptionError(
                f"{problem} Give the probe baseline=True, or list the name in inputs."
            )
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


def vouched_baselines(rules: Rules) -> list[str]:
    """A sentence for each `NAME-before` that looks like a probe's baseline, but is the agent's."""
    measured = set(map(normalize_key, rules.probes))
    declared = {normalize_key(name) for name, _ in stored_settings(rules.contract).inputs}
    read = map(normalize_key, [*rules.inputs, *(word for word, _ in rules.text_words)])
    return [
        f"Nothing measures {name}, so the agent would vouch for its own baseline."
        for name in read
        if name.removesuffix(BEFORE) in measured and name not in measured | declared
    ]


def resolve_order(specs: Mapping[str, ProbeSpec], given: Iterable[str]) -> dict[str, ProbeSpec]:
    """The specs, with each `after` checked and spelled as the inputs are.

    `given` also has the probes that no claim in force reads today, which nothing waits for.
    """
    inputs, known = {normalize_key(name): name for name in specs}, list(given)
    resolved = {}
    for name, spec in specs.items():
        keys = [normalize_key(other) for other in spec.after]
        for other in set(keys) - inputs.keys() - set(map(normalize_key, known)):
            raise OptionError(
                f"{name} is to run after {other!r}, which is no probe.{did_you_mean(other, known)}"
            )
        after = tuple(inputs[key] for key in keys if key in inputs)
        resolved[name] = dataclasses.replace(spec, after=after) if keys else spec
    if order := {name: spec.after for name, spec in resolved.items() if spec.after}:
        try:
            graphlib.TopologicalSorter(order).prepare()
        except graphlib.CycleError as error:
            circle = " before ".join(error.args[1])
            raise OptionError(f"These probes wait for each other: {circle}.") from None
    return resolved


def check_outcomes(rules: Rules, name: str, outcomes: tuple[str, ...]) -> None:
    # `forbid tests is "failed"` would pass for ever on a probe that says "fail".
    for text in texts_compared_with(rules, name) if outcomes else ():
        if text not in outcomes:
            raise OptionError(
                f'The contract compares {name} with "{text}", but its probe gives only '
                f"{' or '.join(map(json.dumps, outcomes))}."
            )

"""Finds the settings for a command, and lays its flags over them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._config.agents import ONE_AGENT, AgentTable, ProposerTable
from .._config.files import name_of, read_bytes, read_text
from .._config.lookup import split_pair
from .._config.model import Config
from .._config.probes import KINDS, ProbeTable
from .._config.settings import find_config, load_config
from .._models.errors import InputError, did_you_mean
from .._models.kinds import Kind
from .._models.values import normalize_key
from .._runtime.probes import BEFORE
from .options.common import ARGUMENTS, ContractFlags
from .options.policy import flag_for
from .options.run import AgentFlags, ProbeFlags, ProposerFlags, RunFlags

_KIND_FLAGS = {
    "probe": ("command", "command", "CMD"),
    "probe_output": ("output", "command", "CMD"),
    "probe_json": ("json", "command", "CMD"),
    "probe_junit": ("junit", "command", "CMD"),
    "probe_http": ("http", "url", "URL"),
    "probe_python": ("python", "function", "MODULE:NAME"),
}
"""The flags that make a probe: its kind, the key that gets the value, and the value's form."""
_KEY_FLAGS: dict[str, tuple[str, str | None, Callable[[str], Any]]] = {
    "pending_status": ("pending", "CODE", int),
    "junit_report": ("report", "FILE", str),
    "samples": ("samples", "N", int),
    "probe_timeout": ("timeout", "SECONDS", float),
    "independent": ("independent", None, lambda _: True),
    "after": ("after", "OTHER", lambda other: [other]),
}
"""The flags that set a probe's key: the key, the value's form, and its reader. Lists add up."""


def settings_for(flags: ContractFlags) -> Config:
    """What `--config` names or the folders hold, before any other flag is applied."""
    if flags.no_config and flags.config is not None:
        raise InputError("give only one of --config and --no-config.")
    if flags.config is not None:
        return load_config(flags.config)
    return (None if flags.no_config else find_config(Path.cwd())) or Config()


def contract_config(flags: ContractFlags, settings: Config | None = None) -> Config:
    """The settings, with the flags that say how to read the contract."""
    config = settings_for(flags) if settings is None else settings
    own = config.contract
    if flags.contract is not None:
        config = config._with_flag("CONTRACT", "contract", flags.contract)
    inputs = _inputs(flags)
    kept = {
        n: k for n, k in config.inputs.items() if normalize_key(n) not in map(normalize_key, inputs)
    }
    config = config.model_copy(
        update={"inputs": kept | inputs, "packs": flags.packs or config.packs}
    )
    if own and flags.contract and os.path.realpath(own) != os.path.realpath(flags.contract):
        config = _for_another_contract(config, inputs)
    config._strict |= flags.strict
    return config


def _for_another_contract(config: Config, typed: dict[str, Kind]) -> Config:
    """It takes from the settings what it reads. If that is no probe, it is read as without them."""
    # Once read, since a pipe cannot be read again.
    lax = config.model_copy(update={"inputs": typed})
    text, others = lax._contract().text(), config._read
    config = config.model_copy()
    config._read = lax._read = lambda path: (
        text if path == config.contract else others(path) if others else read_text(path)
    )
    reads = lax._contract().reads
    probes = {n: table for n, table in config.probes.items() if reads(n) or reads(n + BEFORE)}
    agent = {"supplies": list(filter(reads, config.agent.supplies))}
    if config.agent.source and not reads(config.agent.source):
        agent["source"] = None  # type: ignore[assignment]
    inputs = {name: kind for name, kind in config.inputs.items() if name in typed or reads(name)}
    update = {"probes": probes, "inputs": inputs, "agent": config.agent.model_copy(update=agent)}
    config = config.model_copy(update=update)
    config._strict = config._declares_all = bool(probes)
    return config


def _inputs(flags: ContractFlags) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for given in flags.inputs or ():
        pair = given if "=" in given else f"{given}=any"
        name, kind = split_pair("--input", "NAME or NAME=KIND", pair)
        if normalize_key(name) in map(normalize_key, kinds):
            raise InputError(f"--input: {name!r} is declared twice.")
        try:
            kinds[name] = Kind(kind)
        except ValueError as error:
            raise InputError(f"--input {name}: {error}") from None
    return kinds


def run_config(flags: RunFlags, settings: Config | None = None) -> Config:
    """The settings, with every flag that describes a run."""
    config, tuning = contract_config(flags.contract, settings), flags.policy.keywords()
    proposer = _proposer(config.narratia, flags.proposer)
    unused = [name for name in tuning if name.startswith("narratia")]
    if unused and proposer.function is None and proposer.command is None:
        raise InputError(f"{flag_for(unused[0])} needs a proposer: --narratia or --narratia-cmd.")
    for key, value in ("goal", _goal(flags.agent)), ("cwd", flags.agent.cwd):
        config = config if value is None else config._with_flag(f"--{key}", key, value)
    update = {
        "agent": _agent(config.agent, flags.agent),
        "probes": _probes(config.probes, flags.probes),
        "policy": config.policy | tuning,
        "narratia": proposer,
    }
    return config.model_copy(update=update)


def resume_config(flags: RunFlags) -> Config:
    """A resumed run keeps its tuning and its declarations, unless flags change them."""
    config = run_config(flags).model_copy(update={"policy": flags.policy.keywords()})
    if not flags.contract.inputs and not flags.contract.strict:
        config = config.model_copy(update={"inputs": {}})
        config._strict = False
    return config


def _goal(flags: AgentFlags) -> str | None:
    if flags.goal_file is None:
        return flags.goal
    if flags.goal is not None:
        raise InputError("give only one of --goal and --goal-file.")
    goal = read_bytes(flags.goal_file).decode("utf-8-sig", "replace").strip()
    if not goal or "\0" in goal or "\ufffd" in goal:
        why = "is not UTF-8 text" if goal else "is empty"
        raise InputError(f"--goal-file: {name_of(flags.goal_file)} {why}.")
    return goal.replace("\r\n", "\n")


def _agent(table: AgentTable, flags: AgentFlags) -> AgentTable:
    chosen = 3 - [flags.agent, flags.agent_cmd, flags.agent_preset].count(None)
    if chosen > 1:
        raise InputError(f"{ONE_AGENT}.")
    if chosen and (flags.agent_preset is None or flags.agent_preset != table.preset):
        source = table.source if flags.agent is None else None
        table = AgentTable(supplies=table.supplies, source=source)
    typed = {
        ("--agent", "function"): flags.agent,
        ("--agent-cmd", "command"): flags.agent_cmd,
        ("--agent-preset", "preset"): flags.agent_preset,
        ("--agent-args", "args"): flags.agent_args,
        ("--source", "source"): flags.source,
    }
    for (flag, key), value in typed.items():
        table = table if value is None else table._with_flag(flag, key, value)
    return table


def _proposer(table: ProposerTable, flags: ProposerFlags) -> ProposerTable:
    if flags.narratia is None and flags.narratia_cmd is None:
        return table
    if flags.narratia is not None and flags.narratia_cmd is not None:
        raise InputError("give only one of --narratia MODULE:NAME and --narratia-cmd CMD.")
    table = table._with_flag("--narratia", "function", flags.narratia)
    return table._with_flag("--narratia-cmd", "command", flags.narratia_cmd)


def _probes(settled: dict[str, ProbeTable], flags: ProbeFlags) -> dict[str, ProbeTable]:
    tables, typed = dict(settled), set()
    for name, table in _typed_probes(flags):
        if normalize_key(name) in typed:
            raise InputError(f"two probes are named {name!r}.")
        typed.add(normalize_key(name))
        # It takes the place of the settings' probe, and keeps how that is sampled.
        name = _spelling(name, tables) or name
        tables[name] = table.model_copy(update=tables[name].common() if name in tables else {})
    for field, (key, form, read) in _KEY_FLAGS.items():
        flag = flag_for(field)
        for argument in getattr(flags, field) or ():
            name, text = split_pair(flag, f"NAME={form}", argument) if form else (argument, "")
            known = _owner(flag, key, name, tables)
            tables[known] = _with_key(tables[known], f"{flag} {name}", key, read, text)
    return tables


def _typed_probes(flags: ProbeFlags) -> Iterator[tuple[str, ProbeTable]]:
    """In the order in which they were typed."""
    found = [(given, field) for field in _KIND_FLAGS for given in getattr(flags, field) or ()]
    words = [{word, word.partition("=")[2]} for word in ARGUMENTS.get(())]
    found.sort(key=lambda pair: next((n for n, forms in enumerate(words) if pair[0] in forms), 0))
    for given, field in found:
        (kind, key, form), flag = _KIND_FLAGS[field], flag_for(field)
        name, value = split_pair(flag, f"NAME={form}", given)
        table = KINDS[kind].model_validate({key: value})
        yield name, table._with_flag(f"{flag} {name}", "kind", kind)


def _spelling(name: str, tables: dict[str, ProbeTable]) -> str | None:
    return next((known for known in tables if normalize_key(known) == normalize_key(name)), None)


def _owner(flag: str, key: str, name: str, tables: dict[str, ProbeTable]) -> str:
    """The probe whose key a flag sets."""
    known = _spelling(name, tables)
    if known is not None and key in type(tables[known]).model_fields:
        return known
    if key in ProbeTable.model_fields:
        raise InputError(f"{flag}: there is no probe named {name!r}.{did_you_mean(name, tables)}")
    makers = [
        flag_for(f) for f, (kind, *_) in _KIND_FLAGS.items() if key in KINDS[kind].model_fields
    ]
    raise InputError(f"{flag}: no {' or '.join(makers)} is named {name!r}.")


def _with_key(
    table: ProbeTable, label: str, key: str, read: Callable[[str], Any], text: str
) -> ProbeTable:
    try:
        value = read(text)
    except ValueError:
        wanted = "a whole number" if read is int else "a number"
        raise InputError(f"{label}: {text!r} is not {wanted}.") from None
    if key == "pending" and key in table._flags and getattr(table, key) != value:
        raise InputError(f"{label}: a probe has only one pending status.")
    if isinstance(value, list):
        value = [*(getattr(table, key) or ()), *value]
    return table._with_flag(label, key, value)


def probes_meaning(config: Config, flags: ProbeFlags) -> dict[str, Any]:
    """The probes as far as they decide what a pass means. A batch's output holds its digest."""
    typed = asdict(flags) | {"probe_timeout": None}
    meaning: dict[str, Any] = {flag: sorted(given) for flag, given in typed.items() if given}
    if config._file is not None and config.probes:
        dump = {"mode": "json", "exclude": {"timeout"}, "exclude_defaults": True}
        meaning["settings"] = {name: t.model_dump(**dump) for name, t in config.probes.items()}  # type: ignore[arg-type]
    return meaning

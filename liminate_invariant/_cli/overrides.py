"""Finds the settings for a command, and lays its flags over them."""

import os
from pathlib import Path
from typing import Any

from .._models.errors import InputError
from .._models.kinds import Kind
from .._models.labels import check_run_id, check_tags
from .._models.masks import MaskItems
from .._models.validation import checked
from .._models.values import normalize_key
from .._runtime.probes import BEFORE
from .._runtime.store import Store
from .._settings.agents import ONE_AGENT, AgentTable, ProposerTable
from .._settings.commands import split_pair
from .._settings.files import name_of, read_text
from .._settings.model import Settings
from .._settings.probes import SuiteTable
from .._settings.settings import find_config, read_settings
from .options.common import ContractFlags, Repeated
from .options.policy import flag_for
from .options.run import AgentFlags, JudgeFlags, ProposerFlags, RunFlags, StoreFlags
from .probe_flags import with_probe_flags


def check_config_flags(flags: ContractFlags) -> None:
    if flags.no_config and flags.config is not None:
        raise InputError("give only one of --config and --no-config.")


def settings_for(flags: ContractFlags) -> Settings:
    """What `--config` names or the folders hold, before any other flag is applied."""
    check_config_flags(flags)
    if flags.config is not None:
        return read_settings(flags.config)
    if flags.no_config:
        return Settings()
    return find_config(Path.cwd()) or Settings()


def contract_config(flags: ContractFlags, settings: Settings | None = None) -> Settings:
    """The settings, with the flags that say how to read the contract."""
    config = settings_for(flags) if settings is None else settings
    own = config.contract
    if flags.contract is not None:
        config = config.with_flag("CONTRACT", "contract", flags.contract)
    inputs = _inputs(flags)
    typed = set(map(normalize_key, inputs))
    kept = {name: kind for name, kind in config.inputs.items() if normalize_key(name) not in typed}
    config = config.model_copy(
        update={"inputs": kept | inputs, "packs": flags.packs or config.packs}
    )
    if own and flags.contract and os.path.realpath(own) != os.path.realpath(flags.contract):
        config = _for_another_contract(config, inputs)
    config = _with_given(config, flags)
    if flags.strict is not None:
        config = config.model_copy(update={"strict": flags.strict})
    return config


def _with_given(config: Settings, flags: ContractFlags) -> Settings:
    files = {"given": dict(config.given), "given_hidden": dict(config.given_hidden)}
    typed: dict[str, str] = {}
    for key, flag in ("given", "--given"), ("given_hidden", "--given-hidden"):
        for argument in getattr(flags, key) or ():
            name, file = split_pair(flag, "NAME=FILE", argument)
            if normalize_key(name) in typed:
                raise InputError(f"{flag}: {name!r} is given twice.")
            typed[normalize_key(name)] = flag
            if key == "given" and normalize_key(name) in map(normalize_key, config.given_hidden):
                raise InputError(f"--given: the settings hide {name!r}. Use --given-hidden.")
            for table in files.values():
                for old in list(table):
                    if normalize_key(old) == normalize_key(name):
                        del table[old]
            files[key][name] = Path(file)
    config = config.model_copy(update=files)
    return config.noting_flags({f"given.{name}": flag for name, flag in typed.items()})


def _for_another_contract(config: Settings, typed: dict[str, Kind]) -> Settings:
    """It takes from the settings what it reads. If that is no probe, it is read as without them."""
    # Once read, since a pipe cannot be read again.
    lax = config.model_copy(update={"inputs": typed})
    text = lax.contract_source().text()
    read_others = config.reader or read_text

    def read(path: Path) -> str | None:
        if path == lax.contract:
            return text
        return read_others(path)

    config = config.with_reader(read)
    reads = lax.with_reader(read).contract_source().reads
    probes = {}
    for name, table in config.probes.items():
        if reads(name) or reads(name + BEFORE):
            probes[name] = table
    agent: dict[str, Any] = {"supplies": list(filter(reads, config.agent.supplies))}
    if config.agent.source and not reads(config.agent.source):
        agent["source"] = None
    inputs = {name: kind for name, kind in config.inputs.items() if name in typed or reads(name)}
    update: dict[str, Any] = {
        "probes": probes,
        "inputs": inputs,
        "agent": config.agent.model_copy(update=agent),
    }
    for key in ("given", "given_hidden"):
        update[key] = {name: file for name, file in getattr(config, key).items() if reads(name)}
    if not probes:
        update["strict"] = None
    config = config.model_copy(update=update | {"output": None, "checks": {}})
    return config.declaring_all(bool(probes))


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


def run_config(flags: RunFlags, settings: Settings | None = None) -> Settings:
    """The settings, with every flag that describes a run."""
    config = contract_config(flags.contract, settings)
    tuning = flags.policy.keywords()
    proposer = proposer_table(config.narratia, flags.proposer)
    unused = [name for name in tuning if name.startswith("narratia")]
    if unused and proposer.function is None and proposer.command is None:
        raise InputError(f"{flag_for(unused[0])} needs a proposer: --narratia or --narratia-cmd.")
    typed = {"goal": _goal(flags.agent), "cwd": flags.agent.cwd, "output": flags.agent.output}
    for key, value in typed.items():
        if value is not None:
            config = config.with_flag(f"--{key}", key, value)
    update = {
        "agent": _agent(config.agent, flags.agent),
        "policy": config.policy | tuning,
        "narratia": proposer,
    }
    config = with_store_flags(config.model_copy(update=update), flags.stored)
    return with_probe_flags(with_judge_flags(config, flags.judge), flags.probes)


def with_judge_flags(config: Settings, flags: JudgeFlags) -> Settings:
    for key, value in {"guard": flags.guard, "session": flags.session}.items():
        if value is not None:
            config = config.with_flag(f"--{key}", key, value)
    typed: dict[str, str] = {}
    for argument in flags.check or ():
        name, reference = split_pair("--check", "NAME=MODULE:NAME", argument)
        if typed.setdefault(name, reference) != reference:
            raise InputError(f"--check: {name!r} is given twice.")
    # It may be the secret that was typed in place of its variable's name, so it is not shown.
    if not all(name in os.environ for name in flags.mask_env or ()):
        raise InputError("--mask-env takes the bare name of a variable that is set, as in API_KEY.")
    patterns = list(checked(MaskItems, flags.mask or [], "--mask"))
    mask = config.mask.with_typed(patterns, list(flags.mask_env or ()))
    config = config.model_copy(update={"checks": config.checks | typed, "mask": mask})
    return config.noting_flags({f"checks.{name}": f"--check {name}" for name in typed})


def with_store_flags(config: Settings, flags: StoreFlags) -> Settings:
    store = config.store if flags.store is None else Store(flags.store)
    config = config.model_copy(
        update={"store": store, "tags": dict(config.tags) | read_tags(flags.tag)}
    )
    run_id = None if flags.run_id is None else check_run_id(flags.run_id)
    return config.with_run_id(run_id)


def with_fresh_suites(config: Settings, fresh: bool) -> Settings:
    probes = dict(config.probes)
    for name, table in probes.items():
        if fresh and isinstance(table, SuiteTable):
            probes[name] = table.model_copy(update={"fresh": True})
    return config.model_copy(update={"probes": probes})


def read_tags(arguments: Repeated) -> dict[str, str]:
    tags: dict[str, str] = {}
    for argument in arguments or ():
        name, value = split_pair("--tag", "NAME=VALUE", argument)
        if tags.setdefault(name, value) != value:
            raise InputError(f"--tag: {name!r} is given twice.")
    return check_tags(tags)


def resume_config(flags: RunFlags, *, accept_changes: bool) -> Settings:
    """A resumed run keeps its tuning, tags and declarations, unless flags change them.

    A contract that may have changed is read as the settings say, as it would be in a new run.
    """
    typed = {"policy": flags.policy.keywords(), "tags": read_tags(flags.stored.tag)}
    config = run_config(flags).model_copy(update=typed)
    if not (accept_changes or flags.contract.inputs or flags.contract.strict is not None):
        config = config.model_copy(update={"inputs": {}, "strict": None})
    return config


def _goal(flags: AgentFlags) -> str | None:
    if flags.goal_file is None:
        return flags.goal
    if flags.goal is not None:
        raise InputError("give only one of --goal and --goal-file.")
    goal = read_text(flags.goal_file).strip()
    if not goal:
        raise InputError(f"--goal-file: {name_of(flags.goal_file)} is empty.")
    return goal.replace("\r\n", "\n")


def _agent(table: AgentTable, flags: AgentFlags) -> AgentTable:
    chosen = sum(flag is not None for flag in (flags.agent, flags.agent_cmd, flags.agent_preset))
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
        if value is not None:
            table = table.with_flag(flag, key, value)
    return table


def proposer_table(table: ProposerTable, flags: ProposerFlags) -> ProposerTable:
    if flags.narratia is None and flags.narratia_cmd is None:
        return table
    if flags.narratia is not None and flags.narratia_cmd is not None:
        raise InputError("give only one of --narratia MODULE:NAME and --narratia-cmd CMD.")
    table = table.with_flag("--narratia", "function", flags.narratia)
    return table.with_flag("--narratia-cmd", "command", flags.narratia_cmd)

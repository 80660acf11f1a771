"""Checks the options of `start` and `resume`, and makes a request of them."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, cast

from pydantic import Field, StrictStr

from .._contract import (
    Contract,
    ContractSource,
    as_contract,
    bind,
    load_packs,
    no_contract,
    probes_read,
    read_file,
)
from .._models.checks import Hidden
from .._models.errors import OptionError
from .._models.labels import RunId, SessionName, Tags
from .._models.masks import MaskItems
from .._models.policy import DEFAULT_POLICY, PolicyOptions
from .._models.validation import Count, Flag, Seconds, Text, Wanted, checked
from .._models.values import snapshot, writable
from .._runtime.probes import BEFORE
from .._runtime.spec import Given
from .._storage.checkpoints import restore
from .._support.clock import utc_today
from ._contracts import request_for
from ._limits import FOR_EVER
from ._wire import ContractRequest, OutputRequest, Pace, RunRequest

_Name = Annotated[StrictStr, Wanted("a name that workers have registered")]
_Names = Annotated[
    Mapping[StrictStr, StrictStr] | list[StrictStr],
    Wanted("a list of names that workers have registered, or a mapping to such names"),
]
_Wait = Annotated[float, Field(strict=True, ge=0), Wanted("a number of seconds, or 0")]
_Silence = Annotated[float, Field(strict=True, ge=1), Wanted("at least 1 s")]

_MAX_ATTEMPTS = 2**31 - 1
_NOT_ON_TEMPORAL = {
    "on_cycle": "on_cycle cannot follow a run to a worker. Use Run.state().",
    "store": "A store cannot be sent to a worker. Give it to worker(store=...).",
    "save": "A run on Temporal is saved in no file. Give its workers a store.",
    "approve": "A run on Temporal takes no approval. Give its result and the token to "
    "invariant.resume(), on the machine that has the edited files.",
}


class StartOptions(PolicyOptions, total=False):
    """The keyword arguments of `start` and `resume`. `start` says what each is for."""

    id: Text | None
    output: Any
    checks: _Names | None
    given: Given | None
    hidden: _Names | None
    mask: MaskItems | None
    narratia: _Name | None
    coverage: _Name | None
    guard: _Name | None
    session: SessionName | None
    domain_packs: Any
    log_values: Flag
    tags: Tags | None
    run_id: RunId | None
    recheck_every: Seconds
    max_wait: _Wait
    heartbeat_timeout: _Silence
    attempts: Count


def check_start_options(given: Mapping[str, Any]) -> StartOptions:
    for name, refusal in _NOT_ON_TEMPORAL.items():
        if name in given:
            raise OptionError(refusal)
    options: StartOptions = checked(StartOptions, given)
    if options.get("session") is not None and options.get("guard") is None:
        raise OptionError("session belongs to a guard. Give guard= too.")
    return options


def new_request(
    source: ContractSource | None, agent: str, goal: str | None, probes: Any, options: StartOptions
) -> RunRequest:
    contract = no_contract()
    if source is not None:
        contract = as_contract(source, options.get("domain_packs"))
    request = _request(request_for(contract), agent, goal, probes, options)
    _refuse_unread(contract, request)
    return request


def resumed_request(
    checkpoint: object,
    source: ContractSource | None,
    agent: str,
    probes: Any,
    options: StartOptions,
) -> RunRequest:
    _, stored = restore(checkpoint)
    domain_packs = options.get("domain_packs")
    if isinstance(source, Contract):
        contract = request_for(as_contract(source, domain_packs))
    else:
        packs = stored.contract.recipe.packs
        if domain_packs is not None:
            packs = tuple(pack.fingerprint for pack in load_packs(domain_packs))
        text = read_file(source) if isinstance(source, os.PathLike) else source
        contract = ContractRequest(checked(Text | None, text, "contract"), None, packs)
    return _request(contract, agent, None, probes, options)


def _request(
    contract: ContractRequest, agent: str, goal: str | None, probes: Any, options: StartOptions
) -> RunRequest:
    goal = checked(Text | None, goal, "goal")
    hidden = _by_own_name(options.get("hidden"))
    policy = {name: value for name, value in options.items() if name in DEFAULT_POLICY}
    longest = FOR_EVER.total_seconds()
    return RunRequest(
        contract=contract,
        agent=checked(_Name, agent, "agent"),
        goal=goal and writable(goal),
        probes=_by_own_name(checked(_Names | None, probes, "probes")),
        checks=_by_own_name(options.get("checks")),
        hidden=hidden,
        output=_output(options.get("output")),
        narratia=options.get("narratia"),
        coverage=options.get("coverage"),
        guard=options.get("guard"),
        session=options.get("session"),
        given=_given(options.get("given") or {}, hidden),
        mask=_patterns(options.get("mask") or ()),
        policy=cast(PolicyOptions, policy),
        log_values=options.get("log_values", False),
        tags=dict(options.get("tags") or {}),
        run_id=cast(str | None, options.get("run_id")),
        pace=Pace(
            recheck_every=min(options.get("recheck_every", 60.0), longest),
            max_wait=min(options.get("max_wait", 86_400.0), longest),
            heartbeat_timeout=min(options.get("heartbeat_timeout", 30.0), longest),
            attempts=min(options.get("attempts", 3), _MAX_ATTEMPTS),
        ),
    )


def _by_own_name(names: Mapping[str, str] | Iterable[str] | None) -> dict[str, str]:
    if isinstance(names, Mapping):
        return dict(names)
    return {name: name for name in names or ()}


def _output(output: Any) -> OutputRequest | None:
    if output is None:
        return None
    if isinstance(output, str):
        return OutputRequest(output, of_type=False)
    if not hasattr(output, "__name__"):
        raise OptionError("output must be a class, or the name of a type in worker(outputs=...).")
    return OutputRequest(output.__name__, of_type=True)


def _given(given: Mapping[str, Any], hidden: Mapping[str, str]) -> dict[str, Any]:
    data = {}
    for name, value in given.items():
        if isinstance(value, Hidden):
            raise OptionError(
                f"The given value {name!r} is Hidden, and Temporal's history would keep it. "
                f"Register it, as in worker(hidden={{{name!r}: value}}), and name it, as in "
                f"start(hidden=[{name!r}])."
            )
        if name in hidden:
            raise OptionError(f"{name!r} is both in given and in hidden.")
        data[name] = snapshot(value)
    return data


def _patterns(mask: MaskItems) -> list[str | tuple[str, int]]:
    patterns: list[str | tuple[str, int]] = []
    for item in mask:
        if isinstance(item, Hidden):
            raise OptionError(
                "The mask holds a Hidden secret, and Temporal's history would keep it. Register "
                "it, as in worker(mask=[Hidden(secret)])."
            )
        if isinstance(item, str):
            patterns.append(item)
        else:
            patterns.append((item.pattern, item.flags))
    return patterns


def _refuse_unread(contract: Contract, request: RunRequest) -> None:
    """A misspelt probe or value shows without a worker, so it is refused before the run starts."""
    trusted = (*request.given, *request.hidden)
    baselines = [name + BEFORE for name in request.probes]
    read = set(probes_read(contract, [*request.probes, *baselines, *trusted]))
    measured = []
    for name in request.probes:
        # The contract may read only `NAME-before`. Assume that the probe has that baseline, since
        # only a worker can tell.
        if name not in read and name + BEFORE in read and name + BEFORE not in request.probes:
            measured.append(name + BEFORE)
        else:
            measured.append(name)
    bind(contract, tuple(measured), utc_today(), trusted)

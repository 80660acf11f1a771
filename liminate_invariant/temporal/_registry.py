"""What a worker has registered, and the `RunSpec` that it makes of a request."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from .._contract import ContractSource
from .._coverage.tracker import CoverageTracker
from .._guards.guard import Guard
from .._guards.tools import state_of
from .._models.checks import Check
from .._models.errors import OptionError
from .._models.exchange import Agent
from .._narratia.proposer import Narratia
from .._runtime.spec import Options, Probes, RunSpec
from .._storage.store import BaseStore
from ._contracts import contract_of, packs_of
from ._names import find, find_each
from ._secrets import Secrets
from ._wire import OutputRequest, RunRequest


@dataclass(frozen=True, slots=True)
class Registry:
    agents: Mapping[str, Agent]
    probes: Probes
    outputs: Mapping[str, Any]
    checks: Mapping[str, Check | Callable[[Any], Any]]
    narratia: Mapping[str, Narratia]
    coverage: Mapping[str, CoverageTracker]
    guards: Mapping[str, Guard]
    secrets: Secrets
    store: BaseStore | None

    def spec_of(self, request: RunRequest) -> RunSpec:
        agent = find("agent", self.agents, request.agent)
        probes = find_each("probe", self.probes, request.probes)
        options = cast(Options, dict(request.policy))
        options["checks"] = find_each("check", self.checks, request.checks)
        options["given"] = request.given | self.secrets.hidden_for(request)
        options["mask"] = self.secrets.mask_items(request)
        options["session"] = request.session
        options["log_values"] = request.log_values
        options["tags"] = request.tags
        options["run_id"] = request.run_id
        if request.output is not None:
            options["output"] = self._output(request.output)
        if request.narratia is not None:
            options["narratia"] = find("narratia", self.narratia, request.narratia)
        if request.coverage is not None:
            options["coverage"] = find("coverage", self.coverage, request.coverage)
        if request.guard is not None:
            options["guard"] = find("guard", self.guards, request.guard)
            self._lend_store(options)

        contract: ContractSource | None = request.contract.text
        if request.contract.recipe is None:
            options["domain_packs"] = packs_of(request.contract)
        else:
            contract = contract_of(request.contract)
        return RunSpec(contract, agent, request.goal, probes, options)

    def _lend_store(self, options: Options) -> None:
        guard = options["guard"]
        if self.store is None and options["session"] is not None:
            raise OptionError(
                "A session's runs are made on any worker, so it needs worker(store=...)."
            )
        if guard is not None and state_of(guard).store is None:
            options["store"] = self.store

    def _output(self, wanted: OutputRequest) -> Any:
        if not wanted.of_type:
            return find("output", self.outputs, wanted.name)
        by_name: dict[str, Any] = {}
        for kind in self.outputs.values():
            name = getattr(kind, "__name__", None)
            if name is None:
                continue
            if by_name.setdefault(name, kind) != kind and name == wanted.name:
                raise OptionError(
                    f"The worker has several output types called {name!r}. Give the name that the "
                    "right one is registered under."
                )
        return find("output type", by_name, wanted.name)

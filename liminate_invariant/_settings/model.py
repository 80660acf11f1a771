"""`Settings`: the one description of a run, which a settings file gives and flags override."""

import os
from pathlib import Path
from typing import Any, Self, cast

from pydantic import ConfigDict, PrivateAttr

from .._guards.tools import state_of
from .._models.errors import InputError
from .._models.masks import make_mask
from .._runtime.spec import Options, check_options
from .._storage.store import backend_of
from .contract import ContractConfig, Reader
from .given import read_given
from .guards import is_policy_file, load_guard
from .keys import SettingsKeys
from .lookup import distrust_bytecode, load_object
from .probes import PythonTable
from .table import Table


class Settings(Table, SettingsKeys):
    """The keys of the settings, where they came from, and the code and files that they name."""

    model_config = ConfigDict(defer_build=False)

    _run_id: str | None = PrivateAttr(None)
    """No key gives it, since an id serves only once."""
    _file: Path | None = PrivateAttr(None)
    """The settings file, if there is one."""
    _reader: Reader | None = PrivateAttr(None)
    """What gives the text of the contract and its packs, if not the disk."""
    _declares_all: bool = PrivateAttr(False)
    """Whether an input that no probe supplies must be in `agent.supplies`."""

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def reader(self) -> Reader | None:
        return self._reader

    def from_file(self, file: Path) -> Self:
        changed: Self = self.model_copy()
        changed._file = file
        return changed

    def with_reader(self, reader: Reader | None) -> Self:
        changed: Self = self.model_copy()
        changed._reader = reader
        return changed

    def with_run_id(self, run_id: str | None) -> Self:
        changed: Self = self.model_copy()
        changed._run_id = run_id
        return changed

    def declaring_all(self, declares_all: bool) -> Self:
        changed: Self = self.model_copy()
        changed._declares_all = declares_all
        return changed

    def workdir(self) -> Path:
        """Where commands run. It is absolute, since Python code may change the current folder."""
        if not os.path.isdir(self.cwd):
            raise InputError(f"{self.label('', 'cwd')}: there is no folder {self.cwd}.")
        return self.cwd.absolute()

    def contract_source(self) -> ContractConfig:
        if self.contract is None:
            where = self._file or "invariant.toml"
            raise InputError(f'give CONTRACT, or name it in {where}: contract = "done.limn"')
        supplied = None
        if self._declares_all:
            supplied = list(self.agent.supplies)
            if self.agent.source:
                supplied.append(self.agent.source)
        return ContractConfig(
            self.contract,
            self.inputs,
            self.strict,
            self.packs,
            supplied,
            self._reader,
            (*self.given, *self.given_hidden),
            tuple(self.given_hidden),
        )

    def run_options(self, given: Options) -> Options:
        """The settings as options of `run`. This reads their files, and imports their modules.

        Those that are `given` go first, but tags and masks add up.
        """
        options: dict[str, Any] = {**self.policy, "store": self.store, "run_id": self._run_id}
        if self.given or self.given_hidden:
            options["given"] = read_given(self.given, self.given_hidden, self._reader)
        for key, option in ("output", "output"), ("tracker", "coverage"):
            reference = getattr(self, key)
            if reference is not None:
                options[option] = load_object(self.label("", key), reference, self.folder_of(key))
        if self.guard is not None and "guard" not in given:
            label = self.label("", "guard")
            options["guard"] = load_guard(
                label, self.guard, self.folder_of("guard"), enforcing=True
            )
        if self.checks:
            options["checks"] = {name: self._check(name) for name in self.checks}
        if self.session is not None:
            options["session"] = self.session
        options |= given
        checked = check_options(options)
        options["tags"] = dict(self.tags) | dict(checked.get("tags") or {})
        options["mask"] = [*self.mask.secret(), *(checked.get("mask") or ())]
        guard = checked.get("guard")
        if guard and (self.mask.patterns or self.mask.env):
            # The guard outlives the run, and its store gets the calls that are made outside one.
            guard_state = state_of(guard)
            ours = make_mask(self.mask.patterns, self.mask.env)
            guard_state.mask = ours.beside(guard_state.mask)
        return cast(Options, options)

    def policy_file(self) -> Path | None:
        if self.guard is None or not is_policy_file(self.guard):
            return None
        return Path(self.folder_of("guard") or "", self.guard)

    def import_guarded_agent(self) -> None:
        """The guard of a policy file is the one that the agent's module makes of it."""
        if self.policy_file() and self.agent.function is not None:
            label = self.agent.label("agent", "function")
            load_object(label, self.agent.function, self.agent.folder_of("function"))

    def _check(self, name: str) -> object:
        key = f"checks.{name}"
        distrust_bytecode((self.folder_of(key) or Path.cwd()).resolve())
        return load_object(self.label("", key), self.checks[name], self.folder_of(key))

    def judging_code(self) -> list[tuple[Path | None, str]]:
        """Each `MODULE:NAME` that has a say in a verdict, with the folder it is found from."""
        code = self.judging_objects()
        for table in self.probes.values():
            if isinstance(table, PythonTable):
                code.append((table.folder_of("kind"), table.function))
        return code

    def judging_objects(self) -> list[tuple[Path | None, str]]:
        """As `judging_code`, but only for the output type, the guard and the checks."""
        named = {"output": self.output}
        if not self.policy_file():
            named["guard"] = self.guard
        named |= {f"checks.{name}": reference for name, reference in self.checks.items()}
        return [(self.folder_of(key), reference) for key, reference in named.items() if reference]

    def store_files(self) -> list[Path]:
        if not self.store:
            return []
        return backend_of(self.store).files()

    def judge_files(self) -> list[Path]:
        """The files that say what a pass is. Not those of hidden values, whose digest is secret."""
        files = [*self.contract_source().files(), *self.given.values()]
        for file in (self.policy_file(), self._file):
            if file:
                files.append(file)
        return files

    def input_files(self) -> list[Path]:
        """The files that no output may overwrite."""
        return [*self.judge_files(), *self.given_hidden.values()]

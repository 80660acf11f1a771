"""`Config` and `load_config`: the public face of the settings."""

import os
from typing import Any, Unpack

from pydantic import ConfigDict, PrivateAttr

from .._models.exchange import Agent
from .._models.result import InvariantResult
from .._runtime.prepare import prepare
from .._runtime.run import drive
from .._runtime.spec import Options
from .._support.calls import call
from .keys import SettingsKeys
from .model import Settings
from .run import describe_run
from .settings import read_settings


class Config(SettingsKeys):
    """A run as its settings describe it. `load_config` makes one.

    Attributes:
        contract: The contract's file.
        goal: What the agent is asked to do.
        cwd: The folder in which commands run.
        inputs: The kinds of inputs whose use does not show them.
        strict: As for `Contract`. In a file of settings it is true unless it is given.
        packs: The files of domain packs.
        given: The files of given values, by name.
        given_hidden: The same for hidden values.
        output: The answer's type, as `MODULE:NAME`.
        checks: The functions of checks by name, each as `MODULE:NAME`.
        guard: The guard of a Python agent's tools, as `MODULE:NAME` or a policy's `.toml` file.
        session: The guard's session.
        tracker: The coverage tracker, as `MODULE:NAME`.
        agent: The `[agent]` table.
        probes: The `[probes.NAME]` tables, by name.
        policy: The options of `run` that tune it.
        narratia: The `[narratia]` table.
        mask: The `[mask]` table.
        store: The store in which runs are kept.
        tags: The tags of each new run.
    """

    model_config = ConfigDict(defer_build=False)

    _origin: Settings = PrivateAttr()
    """Knows the file and the folder that the keys came from. A copy may hold other keys."""

    def model_post_init(self, context: Any) -> None:
        self._origin = Settings.model_validate({}, context=context)

    async def run(
        self, agent: Agent | None = None, goal: str | None = None, **options: Unpack[Options]
    ) -> InvariantResult:
        """Make the run that the settings describe, as `invariant.run` would.

        Args:
            agent: An agent in place of the settings' own.
            goal: A goal in place of the settings' own.
            **options: Options of `invariant.run`, which override the settings.

        Raises:
            InvariantError: Something that the settings name cannot be used. The agent has not
                been called.
        """
        keys = dict(self)
        if goal is not None:
            keys["goal"] = goal
        settings = self._origin.model_copy(update=keys)
        spec, _ = await call(describe_run, settings, settings.workdir(), options, agent=agent)
        return await drive(await call(prepare, spec))


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Read a project's settings, as the command line does.

    Args:
        path: A settings file, or a folder from which to look upwards for `invariant.toml` or a
            `pyproject.toml` with `[tool.liminate-invariant]`. Default: the current folder.

    Returns:
        The settings, whose `run` method makes the run that they describe.

    Raises:
        InvariantError: There are no settings, or they cannot be used.
    """
    settings = read_settings(path)
    config = Config.model_construct(settings.model_fields_set, **dict(settings))
    config._origin = settings  # noqa: SLF001
    return config

"""The public `Store`."""

from typing import Unpack

from .._contract import ContractSource
from .._models.errors import OptionError
from .._models.exchange import Agent
from .._models.labels import RunId
from .._models.result import InvariantResult, OutputT
from .._storage.store import BaseStore
from .run import resume
from .spec import Options, Probes


class Store(BaseStore):
    """A database of runs and guarded calls, which any number of processes may share.

    It connects on first use, and then makes or upgrades its tables. Whatever uses it raises
    `StoreError` if the database cannot be used.

    It does the I/O of async code in at most ten threads of its own, with a few more for leases and
    sessions. For an async tool, `failed_if` and the guard's `on_event` run in those threads, so
    keep them quick.

    A limit's `window` and a session's idle time go by the database's clock. A facts function that
    takes `calls` gets other processes' calls with their secrets masked. If a `mask` of yours hid a
    value in one of those, the new call is blocked.

    Guarded calls on the same thing, such as one order, take turns. On Postgres, a process keeps one
    transaction open while a call has its turn. If that connection is lost, a call that is still
    looking up its facts is blocked, and any other goes on without its turn.

    Args:
        location: The path of a SQLite file, or a `postgresql://` URL. Its password appears in no
            error, log or result.
        lease: How long after a worker's death its runs can be resumed, as a `timedelta` or in
            seconds. A worker that cannot reach the database for that long stops its runs.
        timeout: How long to wait for a connection or a lock. Time in the queue for the store's
            threads does not count, as long as the queue moves.
        create: If false, a store that does not exist yet is an error.

    Raises:
        OptionError: An argument makes no sense.
        MissingExtraError: Postgres needs the `postgres` extra.
    """

    async def resume(  # type: ignore[misc]  # `run_id` is an option too.
        self,
        run_id: RunId,
        agent: Agent,
        probes: Probes | None = None,
        *,
        contract: ContractSource | None = None,
        hint: str | None = None,
        more_cycles: int | None = None,
        accept_changes: bool = False,
        **options: Unpack[Options[OutputT]],
    ) -> InvariantResult[OutputT]:
        """Go on with a stored run from its last save, in any process.

        This loads the run, and passes it to the function `liminate_invariant.resume`.

        Args:
            run_id: The run.
            agent: As for `resume`.
            probes: As for `resume`.
            contract: As for `resume`.
            hint: As for `resume`.
            more_cycles: As for `resume`.
            accept_changes: As for `resume`.
            **options: As for `resume`.

        Raises:
            StoreError: There is no such run, or another worker holds it.
            CheckpointError: As for `resume`.
        """
        if options.get("store") not in (None, self):
            raise OptionError("A stored run goes on in its own store. Leave store= out.")
        options["store"] = self
        stored = await self.result(run_id)
        return await resume(
            stored,  # type: ignore[arg-type]
            agent,
            probes,
            contract=contract,
            hint=hint,
            more_cycles=more_cycles,
            accept_changes=accept_changes,
            **options,
        )

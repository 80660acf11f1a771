"""Keeps a run in each of its `RunStore`s."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

import anyio

from ..._core.messages import Command, Measure, Observation
from ..._models.result import InvariantResult
from ..._models.store_errors import StoreError
from ..._storage.run_store import RunStore
from ..driver import GRACE, Driver, Feature, Perform, Rest
from ..value_masking import ValueMasking, with_answer


class Saving(Feature):
    """Every store gets the same result, so that no copy of the run looks later than another."""

    def __init__(self, stores: Sequence[RunStore]) -> None:
        self._stores = stores
        self._latest: InvariantResult | None = None
        """The run as far as it got, once the stores have let it begin."""
        self._values: ValueMasking

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        first = driver.so_far()
        assert first is not None
        self._values = ValueMasking(first.contract)
        masked = self._values.conceal(first, driver.state)
        try:
            async with AsyncExitStack() as held:
                for store in self._stores:
                    await held.enter_async_context(store.holding(masked, resuming=driver.resuming))
                self._latest = first
                try:
                    await rest()
                except (anyio.get_cancelled_exc_class(), StoreError):
                    with anyio.move_on_after(GRACE, shield=True), suppress(StoreError):
                        await self._save(driver)
                    raise
                await self._save(driver)
        except StoreError as error:
            if error.result is None:
                error.result = self._latest
            raise
        assert self._latest is not None
        return self._latest

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        # A sample is cheap to take again, and a cycle may have thousands.
        if not isinstance(command, Measure) and not driver.state.ended:
            await self._save(driver)
        return await perform(command)

    async def _save(self, driver: Driver) -> None:
        result = driver.so_far()
        if result is None:
            return
        self._latest = result
        masked = self._values.conceal(result, driver.state)
        # The stack runs the saves in reverse order, so the database comes last. It runs each one
        # even if another fails.
        async with AsyncExitStack() as saves:
            for store in self._stores:
                kept = with_answer(masked, result) if store.delivers_answer else masked
                saves.push_async_callback(store.save, kept)

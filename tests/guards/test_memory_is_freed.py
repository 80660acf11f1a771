"""A finished run's tool results are freed at once, without the garbage collector."""

import gc
import weakref

import liminate_invariant as invariant


class Receipt:
    pass


def test_a_finished_run_keeps_no_result_of_a_tool():
    guard = invariant.Guard()
    receipts = []

    @guard.tool("require amount is below 100")
    async def refund(amount):
        receipt = Receipt()
        receipts.append(weakref.ref(receipt))
        return receipt

    async def agent(task):
        await refund(80)
        return {"refunded": 80}

    gc.disable()
    try:
        assert invariant.run_sync("require refunded is 80", agent, guard=guard).converged
        assert [receipt() for receipt in receipts] == [None]
    finally:
        gc.enable()

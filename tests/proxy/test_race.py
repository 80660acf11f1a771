"""Many clients spend one cap while the proxy is killed. The server's own record is the judge."""

import anyio
import httpx2
import pytest
from mcp.shared.exceptions import MCPError

from tests.proxy.rig import blocked, call, over_http, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CLIENTS, CAP, KILLS = 50, 400, 3
POLICY = f'tools.pay.limits = [{{ total = "amount", at_most = {CAP}, scope = "all" }}]'


async def test_a_cap_holds_while_the_proxy_is_killed_and_restarted(rig):
    (rig.folder / "policy.toml").write_text(POLICY)
    _, server = rig.listening(rig.desk("--http", "0"))
    # Calls of one session would take turns, so each client has its own.
    command = rig.proxy("--session-header", "X-Chat", "--http", "0", "--url", server)
    proxy, url = rig.listening(command)
    is_up = True
    paid = []

    async def spend(number):
        """Ends once the cap has refused it."""
        mode = "legacy" if number % 2 else "auto"
        while True:
            await until(lambda: is_up)
            try:
                async with over_http(url, {"X-Chat": f"c{number}"}, mode=mode) as client:
                    while True:
                        told = await call(client, "pay", amount=1, how="slowly")
                        if told != "paid":
                            assert told.startswith(blocked("pay") + f"amount 1 after {CAP} so far")
                            return
                        paid.append(number)
            except* (MCPError, httpx2.HTTPError):
                pass

    async with anyio.create_task_group() as tasks:
        for number in range(CLIENTS):
            tasks.start_soon(spend, number)
        for _ in range(KILLS):
            enough = len(rig.got("pay")) + 20
            await until(lambda enough=enough: len(rig.got("pay")) >= enough)
            is_up = False
            proxy.kill()
            proxy.wait()
            proxy, url = await anyio.to_thread.run_sync(rig.listening, command)
            is_up = True

    outcomes = [made.outcome for made in rig.stored()]
    assert len(outcomes) == CAP
    assert len(paid) <= outcomes.count("succeeded") <= len(rig.got("pay")) <= CAP
    assert 0 < outcomes.count("unknown") <= CLIENTS * KILLS

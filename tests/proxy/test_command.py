"""The flags of `proxy`, its start and its end."""

import base64
import json
import os
import re
import signal
import subprocess
import sys

import pytest
from mcp.shared.exceptions import MCPError

from tests.proxy.rig import PATIENCE, PROXY, blocked, call, over_http, python, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

PAY = """
allow = ["test_*"]
tools.pay.limits = [{ total = "amount", at_most = 100, scope = "session" }]
"""
SECRET = "zq8-Wv31-kk90-Lp"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-- server", "needs sessions for close_account, log_in, pay, wire"),
        ("--session s", "either the server's command"),
        ("--session s --url http://127.0.0.1:1 -- server", "either the server's command"),
        (f"--session s --url ftp://ann:{SECRET}@127.0.0.1", "--url must be"),
        ("--session s --session-argument a -- server", "only one of"),
        ("--session-header X-Chat -- server", "needs --http"),
        ("--session s --store c.db --http x -- server", "--http must be a port"),
        ("--session s --store c.db --http 70000 -- server", "from 0 to 65535"),
        ("--session s --header A=B -- server", "--header needs --url"),
        (f"--session s --url http://127.0.0.1:1 --header Key={SECRET}", "a variable that is set"),
        (f"--session s --url http://127.0.0.1:1 --header Key:{SECRET}", "a header's name"),
        ("--session s -- server", "so their totals need a store"),
        (
            f"--session s --store c.db -- no-such-server {SECRET}",
            "no-such-server cannot be started",
        ),
        ("--session s --store policy.toml -- server", "policy.toml"),
    ],
)
def test_flags_that_make_no_sense_are_refused(rig, cli, flags, said):
    cli.env |= rig.home
    done = cli("proxy", "policy.toml", *flags.split())
    done.refused(said)
    assert SECRET not in done.err


@pytest.mark.parametrize(
    ("policy", "flags", "said"),
    [
        ("[tools.pai]", [], "There is no tool pai. Did you mean"),
        ('tools.pay.rules = "require amont is not above 5"', [], "amont, which is no argument"),
        (PAY, ["--session-argument", "custmer"], "No tool has the --session-argument custmer"),
        (PAY, ["--session-argument", "ticket"], "pay needs a session"),
    ],
)
def test_names_are_checked_against_the_servers_schemas(rig, cli, policy, flags, said):
    cli.env |= rig.home
    flags = [*flags, "--store", str(rig.store)]
    cli("proxy", cli.file("p.toml", policy), *flags, "--", *rig.desk()).refused(said)


def test_a_server_that_ends_at_once_is_an_error(rig, cli):
    cli.env |= rig.home
    flags = ["--session", "s", "--store", str(rig.store)]
    done = cli("proxy", "policy.toml", *flags, "--", sys.executable, "-c", "pass")
    done.refused("ended before it answered")


async def test_totals_outlive_the_proxy_and_the_name_of_its_policy(rig):
    command = rig.proxy("--session", "s", "--", *rig.desk())
    async with rig.over_stdio(command) as client:
        assert await call(client, "pay", amount=60) == "paid"
    moved = (rig.folder / "policy.toml").rename(rig.folder / "moved.toml")
    command[command.index("policy.toml")] = str(moved)
    async with rig.over_stdio(command) as client:
        assert "after 60 so far" in await call(client, "pay", amount=60)


async def test_a_policy_without_limits_has_a_default_store_which_is_named(rig):
    (rig.folder / "policy.toml").write_text('allow = ["pay"]')
    for policy in "policy.toml", str(rig.folder / "policy.toml"):
        async with rig.over_stdio([*python(), *PROXY, policy, "--", *rig.desk()]) as client:
            assert await call(client, "pay", amount=60) == "paid"
    [store] = rig.folder.rglob("policy-*.db")
    assert rig.logs().count(f"Calls are kept in {store}\n") == 2


async def test_an_argument_names_the_session(rig):
    (rig.folder / "policy.toml").write_text(PAY)
    command = rig.proxy("--session-argument", "customer", "--", *rig.desk())
    async with rig.over_stdio(command) as client:
        assert await call(client, "pay", amount=60, customer="ann") == "paid"
        assert await call(client, "pay", amount=60, customer="bob") == "paid"
        assert "after 60 so far" in await call(client, "pay", amount=60, customer="ann")
        assert await call(client, "pay", amount=1) == (
            blocked("pay") + "It needs the argument customer, which names its session."
        )
        assert await call(client, "test_echo", text="It takes no customer.") == (
            "It takes no customer."
        )


async def test_shadow_mode_blocks_nothing_and_records_the_reason(rig):
    command = rig.proxy("--session", "s", "--shadow", "--", *rig.desk())
    async with rig.over_stdio(command) as client:
        assert "wipe" in [tool.name for tool in (await client.list_tools()).tools]
        assert await call(client, "wipe") == "done"
        assert await call(client, "export") == "done"
    assert rig.got("export") == [{}]
    assert "would have been blocked: rows is 1000" in rig.stored()[-1].reason
    assert "wipe would have been refused: The policy does not allow this tool." in rig.logs()


def kept(rig):
    """All that the proxy has logged or stored."""
    stored = [path.read_bytes().decode(errors="replace") for path in rig.folder.glob("calls.db*")]
    return rig.logs() + "".join(stored)


async def test_a_commands_credentials_reach_it_and_are_not_kept(rig):
    rig.env["DESK_API_KEY"] = SECRET + "-key"
    flags = "--session", "s", "--log-json", "--log-values"
    async with rig.over_stdio(rig.proxy(*flags, "--", *rig.desk("--token", SECRET))) as client:
        seen = json.loads(await call(client, "test_request"))
        await call(client, "pay", amount=1, how="die")
    assert (seen["key"], seen["argv"][-1]) == (SECRET + "-key", SECRET)
    assert "test_request" in kept(rig) and SECRET not in kept(rig)


@pytest.mark.parametrize("padding", [0, 999_990], ids=["short", "too long"])
def test_a_servers_last_words_are_passed_on_without_its_credentials(rig, padding):
    rig.env["DESK_API_KEY"] = "key-9f3a7c21e5d8"
    script = (
        f"import os, sys; print('.' * {padding}, sys.argv[-1], file=sys.stderr); "
        "os.write(2, b'\\xff Refused: ' + os.environb[b'DESK_API_KEY'])"
    )
    command = rig.proxy("--session", "s", "--", sys.executable, "-c", script, "--token", SECRET)
    done = subprocess.run(
        command, cwd=rig.folder, env=rig.env, input="", capture_output=True, text=True
    )
    assert "Refused: ***" in done.stderr.partition("ended before it answered")[0]
    assert SECRET[:8] not in done.stderr and "key-9f3a" not in done.stderr


async def test_a_urls_credentials_are_not_kept_and_a_clients_are_not_passed_on(rig):
    server, url = rig.listening(rig.desk("--http", "0", forked=False))
    rig.env["FOR_DESK"] = SECRET + "-header"
    flags = ["--session", "s", "--http", "0", "--header", "X-Desk=FOR_DESK"]
    flags += ["--url", url.replace("//", f"//ann:{SECRET}@")]
    _, front = rig.listening(rig.proxy(*flags))
    own = {"Authorization": "Bearer the-clients", "Cookie": "the-clients"}
    async with over_http(front, own) as client:
        seen = json.loads(await call(client, "test_request"))["headers"]
        server.kill()
        server.wait()
        told = await call(client, "test_echo")
    basic = base64.b64encode(f"ann:{SECRET}".encode()).decode()
    assert (seen["x-desk"], seen["authorization"]) == (SECRET + "-header", f"Basic {basic}")
    assert "the-clients" not in json.dumps(seen)
    assert told.startswith("error: ")
    assert SECRET not in kept(rig) + told and basic not in kept(rig)


@pytest.mark.parametrize("era", [[], ["--legacy"]], ids=["modern", "legacy"])
async def test_a_server_that_is_down_costs_no_cap_and_is_used_again_once_it_is_back(rig, era):
    server, url = rig.listening(rig.desk(*era, "--http", "0"))
    async with rig.over_stdio(rig.proxy("--session", "s", "--url", url)) as client:
        assert "It is not known whether" in await call(client, "pay", amount=10, how="die")
        server.wait()
        assert (await call(client, "pay", amount=90)).startswith(blocked("pay"))
        rig.listening(rig.desk(*era, "--http", re.search(r":(\d+)/", url)[1]))
        assert await call(client, "pay", amount=90) == "paid"
    assert [made.outcome for made in rig.stored()] == ["unknown", "succeeded"]


async def test_a_server_that_dies_between_calls_is_started_again(rig):
    async with rig.over_stdio(rig.proxy("--session", "s", "--", *rig.desk())) as client:
        os.kill(json.loads(await call(client, "test_request"))["pid"], signal.SIGKILL)
        await until(lambda: "The next request makes a new one" in rig.logs())
        assert await call(client, "pay", amount=100) == "paid"


async def test_a_signal_ends_it_quietly_in_the_middle_of_a_call(rig):
    command = rig.proxy("--session", "s", "--http", "0", "--", *rig.desk(), forked=False)
    proxy, url = rig.listening(command)

    async def stop(*report):
        proxy.terminate()

    async with over_http(url) as client:
        with pytest.raises(MCPError):
            await client.call_tool("pay", {"amount": 1, "how": "hang"}, progress_callback=stop)
    assert proxy.wait(PATIENCE) == 143
    assert "Traceback" not in rig.logs()
    assert [made.outcome for made in rig.stored()] == ["unknown"]


@pytest.mark.parametrize(("stop", "status"), [(None, 0), (signal.SIGTERM, 143)])
def test_it_ends_quietly_and_writes_nothing_of_its_own_to_standard_output(rig, stop, status):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = rig.proxy("--session", "s", "--", *rig.desk(), forked=False)
    with subprocess.Popen(command, cwd=rig.folder, env=rig.env, text=True, **pipes) as process:
        rig.callback(process.kill)
        assert process.stderr.readline().startswith("Calls are kept in ")
        if stop:
            process.send_signal(stop)
        else:
            process.stdin.close()
        assert process.wait(PATIENCE) == status
        assert process.stdout.read() == ""
        assert "Traceback" not in process.stderr.read()

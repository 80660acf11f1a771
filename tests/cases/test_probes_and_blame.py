"""Probes that depend on each other, and whose fault it is when one fails."""

import itertools
import random
import sys
import tracemalloc

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, OptionError, Probe, Reading, probes
from liminate_invariant._core.stalls import fingerprint
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

TESTS = 'require tests is "pass"'
SUITE = "require failed of suite is equal to 0"
PYTEST = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
BARE = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
GROUND = "ground will not stabilize"


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def idle(task):
    return {}


WRITES = ["--probe", "tests=sh -c 'sleep 0.2; echo 72 >cov'"]
READS = ["--probe-output", "cov=cat cov"]


@pytest.mark.parametrize(
    "flags",
    [
        [*WRITES, *READS],
        [*READS, *WRITES],
        [*WRITES, *READS, "--stabilization-k", "1"],
        [*WRITES, *READS, "--samples", "cov=1"],
        [*READS, *WRITES, "--stabilization-k", "1", "--after", "cov=tests"],
        [
            *["--probe-output", "tests=sh -c 'sleep 0.2; echo 72 >cov; echo pass'"],
            *["--probe", "ok=grep -q 95 cov", *READS, "--stabilization-k", "1"],
        ],
    ],
)
def test_an_old_file_is_not_verified(cli, flags):
    also = '\nrequire ok is "pass"' * ("ok=grep -q 95 cov" in flags)
    (cli.folder / "c.limn").write_text(f"{TESTS}\nrequire cov is above 90{also}")
    (cli.folder / "cov").write_text("95")
    done = cli("run", "c.limn", "--agent-cmd", "true", "--max-cycles", "1", "--json", *flags)
    result = invariant.InvariantResult.model_validate_json(done.out)
    assert [claim.name for claim in result.passed] == [TESTS]


async def test_every_order_ends_and_keeps_its_rules():
    rng = random.Random(0)
    for _ in range(150):
        names = [f"p{n}" for n in range(rng.randint(2, 4))]
        ranks, ordered, log = rng.sample(names, len(names)), rng.random() < 0.5, []

        def made(name, log=log):
            async def probe():
                log.append(("begin", name))
                for _ in range(rng.randrange(30)):
                    await anyio.lowlevel.checkpoint()
                log.append(("end", name))
                return 1

            return probe

        given = {
            name: Probe(
                made(name),
                samples=rng.choice([1, 2, 3]),
                after=[o for o in ranks[: ranks.index(name)] if ordered and rng.random() < 0.4],
                folder=rng.choice([None, "a", "a/b"]),
            )
            for name in names
        }
        rules = [f"require {name} is 1" for name in names] + ["require p0 is not above p1"]
        assert await invariant.run(
            "\n".join(rules[: len(names) + rng.randrange(2)]), idle, probes=given
        )
        for (a, first), (b, second) in itertools.permutations(given.items(), 2):
            begins = [n for n, step in enumerate(log) if step == ("begin", a)]
            ends = [n for n, step in enumerate(log) if step == ("end", b)]
            assert len(begins) == first.samples
            in_turn = b < a and first.folder and second.folder
            if b in first.after:
                assert begins[0] > ends[-1]
            elif not ordered and (first.samples > 1 or second.samples > 1 or in_turn):
                assert begins[-1] > ends[0]


@pytest.mark.parametrize(
    ("after", "message"),
    [(["tets"], "no probe. Did you mean 'tests'"), (["tests"], "wait for each other")],
)
async def test_an_order_that_makes_no_sense(after, message):
    given = {"tests": Probe(str, after=["cov"]), "cov": Probe(int, after=after)}
    with pytest.raises(OptionError, match=message):
        await invariant.run(f"{TESTS}\nrequire cov is 0", idle, probes=given)


@pytest.mark.parametrize(
    ("broken", "shown"),
    [("def f(:\n", "SyntaxError"), ("import os\nos.system('echo stuck; sleep 60')\n", "stuck")],
)
async def test_work_that_breaks_the_test_run_goes_back_to_the_agent(tmp_path, broken, shown):
    (tmp_path / "conftest.py").write_text("import shop\n")
    (tmp_path / "test_shop.py").write_text("def test_it(): pass\n")
    argv = [*PYTEST, "-s", "--junitxml={report}"]
    suite = probes.junit(argv, cwd=tmp_path, env=BARE, samples=1, timeout=5)
    heard = []

    def agent(task):
        heard.extend(task.failures)
        (tmp_path / "shop.py").write_text("" if task.failures else broken)

    result = await invariant.run(SUITE, agent, probes={"suite": suite})
    assert (result.claims[0].status, result.total_cycles) == ("corrected", 2)
    assert shown in heard[0]["detail"]


@pytest.mark.parametrize(
    ("argv", "options", "cycles"),
    [
        (["sh", "-c", "echo bad; exit 1"], {}, 3),
        (["echo", "not a number"], {}, 3),
        (["sh", "-c", "echo x >>log; cat log; exit 1"], {}, 5),
        (["sh", "-c", "exit 1"], {"independent": True}, 1),
        (["no-such-program-here"], {}, 1),
    ],
)
async def test_a_probe_error_that_is_never_mended(tmp_path, argv, options, cycles):
    given = {"n": probes.output(argv, cwd=tmp_path, **options)}
    result = await invariant.run("require n is above 0", idle, probes=given)
    [claim] = result.claims
    assert claim.cause == "probe_error"
    assert claim.escalation_reason == GROUND
    assert result.total_cycles == cycles
    again = await invariant.resume(result.checkpoint, idle, given)
    assert again.claims[0].cause == "probe_error"


@pytest.mark.parametrize(("per_cycle", "end"), [(1, ("corrected", 4)), (0, ("stalled", 3))])
async def test_mending_one_test_in_each_cycle_is_no_stall(tmp_path, per_cycle, end):
    (tmp_path / "test_shop.py").write_text(
        "import pytest, shop\n@pytest.mark.parametrize('n', range(4))\n"
        "def test_it(n, tmp_path):\n    assert n < shop.DONE, (object(), tmp_path)\n"
    )

    def agent(task):
        (tmp_path / "shop.py").write_text(f"DONE = {task.cycle * per_cycle}")

    tests = probes.command(PYTEST, cwd=tmp_path, env=BARE, samples=1)
    [claim] = (await invariant.run(TESTS, agent, probes={"tests": tests})).claims
    assert (claim.cause or claim.status, claim.cycles) == end


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("=== 1 failed in 9.9s ===", "== 1 failed in 10.01s ===", True),
        ("Time:  1.2 s\n✕ adds (3 ms)", "Time:  0.95 s\n✕ adds (12 ms)", True),
        ("FAIL shop 1m2.5s", "FAIL shop 0.003s", True),
        ("# duration_ms 41.5", "# duration_ms 39.25", True),
        ("2027-01-01T10:00:00Z down", "2027-01-02T09:59:01.5Z down", True),
        ("<Cart at 0x7f3a10c2>, Cart@1b6d3586", "<Cart at 0x7f99ab00>, Cart@4554617c", True),
        ("no 127.0.0.1:41234", "no 127.0.0.1:39001", True),
        ("in /tmp/pytest-1/a.txt", "in /tmp/pytest-22/a.txt", True),
        ("FAILED a\nFAILED b", "FAILED b\nFAILED a", True),
        ("4 failed in 1s", "3 failed in 1s", False),
        ("assert 5 == 7", "assert 6 == 7", False),
        ("shop.py:12:5: error", "shop.py:14:5: error", False),
        ("2 skipped", "3 skipped", False),
        ("due 2027-01-01", "due 2027-01-02", False),
    ],
)
def test_what_counts_as_a_change_of_detail(first, second, alike):
    assert (fingerprint({}, [first]) == fingerprint({}, [second])) is alike


async def test_fewer_failing_parts_are_no_stall():
    left = [Reading("fail", failing=list("abcd"[n:])) for n in range(4)]
    result = await invariant.run(
        TESTS, idle, probes={"tests": Probe(ScriptedProbe(*left, "pass"), 1)}
    )
    assert result.claims[0].status == "corrected"


async def test_a_claim_that_was_flaky_and_runs_out_of_cycles_is_the_grounds():
    tests = ScriptedProbe(*["fail"] * 7, "pass", "fail")
    [claim] = (await invariant.run(TESTS, idle, probes={"tests": tests})).claims
    assert (claim.escalation_reason, claim.cause) == (GROUND, "flaky")
    assert "flaky earlier" in claim.message


async def test_a_long_run_keeps_a_conversation_in_proportion_to_its_result():
    rng = random.Random(0)
    turns = [rng.randbytes(1_000).hex() for _ in range(150)]

    async def agent(task):
        return AgentResponse({"n": task.cycle}, memory=turns[: task.cycle])

    await invariant.run("require n is 0", agent)
    tracemalloc.start()
    try:
        result = await invariant.run("require n is 0", agent, max_cycles=len(turns))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 15 * len(result.model_dump_json())
    for cycle in (1, 70, 149):
        later = ScriptedAgent({"n": 0})
        assert await invariant.resume(result.history[cycle - 1].checkpoint, later)
        assert later.tasks[0].memory == turns[:cycle]

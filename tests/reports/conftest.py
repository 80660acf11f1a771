"""Real runs and requests to report on."""

import json
import random
import tempfile
from pathlib import Path

import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, Edge, Graph, Node, resolve, validate
from liminate_invariant._reports.coverage import describe_coverage
from liminate_invariant._reports.run import describe_run
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

DEMO_REQUEST = Path(__file__).parent.parent / "data" / "demo-request.json"
# Short enough for an id.
ODD = (
    "ODD</title></pre></svg>\"'><img src=x><script>document.title=1</script>|a\\|`b``|[l](x) @ann"
    "\n# h\n```\n]]>&amp;\x1b[31m\x00\u202e\uffff www.example.test {{7*7}} [b]"
)


def bound(name="cap", effect="payment"):
    return Bound(
        id=name, effect=effect, field="amount", comparison="<=", value=100, scope="cumulative"
    )


def mixed():
    contract = "\n".join(f'require {name} is "pass"' for name in ("cart", "tax", "stock"))
    probes = {
        "cart": ScriptedProbe("pass"),
        "tax": ScriptedProbe(invariant.Reading("fail", detail="assert 100 == 101")),
        "stock": ScriptedProbe("pass", "fail", loop=True),
    }
    agent = ScriptedAgent({"refund": 150, "tax": "pass", "note": 1}, {"refund": 80})
    return invariant.run_sync(f"{contract}\nrequire refund is not above 100", agent, "Fix", probes)


def blocked():
    nodes = [Node(id="agent", type="agent"), Node(id="payment", type="effect")]
    edges = [Edge(source="agent", target="payment", mode=mode) for mode in ("DIRECT", "RETRY")]
    tracker = invariant.CoverageTracker(Graph(nodes=nodes, edges=edges), [bound()])
    pay = tracker.effect("payment")(lambda amount: None)

    def agent(task):
        with pytest.raises(invariant.EffectBlocked):
            pay(160)
        return {"receipt": "sent"}

    result = invariant.run_sync('require receipt is "sent"', agent, coverage=tracker, max_cycles=2)
    return result, tracker.request()


def proposed():
    rules = iter(['when region is "eu"\n  require amount is above 200', ODD])

    class Proposer:
        def generalize(self, failures, contract, inherited_handlers):
            first = next(rules, None)
            return [first, *rules, 'when region is "eu"\n  forbid amount is above 50'] * bool(first)

    agent = ScriptedAgent(*({"amount": n, "region": "eu"} for n in (150, 120, 80, 50)))
    contract = 'require amount is not above 100\nforbid region is "cn"'
    return invariant.run_sync(contract, agent, narratia=Proposer())


def team():
    members = {
        "pricing": invariant.Member(ScriptedAgent({"amount": 150}, OSError("down")), ["amount"]),
        "routing": invariant.Member(ScriptedAgent({"region": "eu"}), ["region"]),
    }
    contract = 'require amount is not above 100\nrequire region is "eu"'
    return invariant.run_sync(contract, invariant.Team(members))


def odd_run():
    agent = ScriptedAgent(
        {"note": ODD, "tests": ODD, ODD: "w" * 500},
        invariant.AgentResponse(problem=ODD),
        {"note": ODD + "\ud800"},
        OSError(ODD),
    )
    probes = {
        "tests": ScriptedProbe(invariant.Reading("fail", detail=ODD)),
        "link": ScriptedProbe(OSError(ODD), "up"),
    }
    contract = 'require note is "<b>a|b</b> @ann"\nrequire tests is "pass"\nrequire link is "up"'
    return invariant.run_sync(contract, agent, ODD, probes, stall_after=9, max_cycles=9)


def found(value, *findings):
    listed = [invariant.Finding(kind=k, subject=s, note=n) for k, s, n in findings]
    return invariant.Reading(value, findings=listed)


def suite(broken, *findings):
    sampled = ("sampled", "test runs", "2 runs of the whole suite, and 0 runs of selected tests.")
    return found({"tests": 5000, "broken": broken, "removed": 0, "fixed": 1}, sampled, *findings)


def many_tests():
    tests = suite(
        3000,
        ("fixed", "t::fixed", "It failed before; it passes now."),
        ("edited", "tests/test_a.py", "@@ -1 +1 @@\n-assert 1\n+assert 2\n same"),
        ("needs editable", "t::odd name", ""),
        ("failed", "t::known", "It failed before; it fails now."),
        ("hidden", "t::secret", "It does not pass."),
        *(("broken", f"t::broken{n}", "It passed before; it fails now.") for n in range(200)),
        ("left out", "broken", "2800"),
    )
    diff = found(
        {"paths": [], "outside": 1},
        *(("changed", f"src/{n}.py", "+1 -1") for n in range(500)),
        ("added", "secrets.txt", "+1 -0; outside the allowed paths"),
    )
    rules = "require broken of suite is 0\nrequire outside of diff is 0"
    probes = {"suite": lambda: tests, "diff": lambda: diff}
    return invariant.run_sync(rules, lambda task: {}, None, probes, stabilization_k=1, max_cycles=1)


def after_an_edit(answer):
    """An agent changes a test, takes that back, and then gives this answer."""
    probe = ScriptedProbe(
        suite(1, ("needs editable", "t::tax", "")), suite(0, ("failed", "t::known", ""))
    )
    agent, rules = ScriptedAgent({}, answer), "require broken of suite is 0"
    return invariant.run_sync(rules, agent, None, {"suite": probe}, stabilization_k=1)


def rarer_endings():
    def run(rules, probe, **options):
        agent = ScriptedAgent({"n": 1})
        return invariant.run_sync(rules, agent, None, {"lint": probe}, max_cycles=1, **options)

    def is_even(answer):
        return "It is odd."

    unmeasured = invariant.Probe(ScriptedProbe(OSError("no disk")), baseline=True)
    lying = ScriptedAgent({"lint": 1})
    misreport = invariant.run_sync(
        "require lint is 0", lying, None, {"lint": lambda: 0}, misreports="fail"
    )
    changed = {**misreport.effect_failures[0], "kind": "effect", "status": "JUDGE_CHANGED"}
    return {
        "own findings": run("require lint is 0", lambda: found(1, ("added", "a.py", "too long"))),
        "no baseline": run("require lint is not above lint-before", unmeasured),
        "checked": run("require lint is 0", lambda: 0, checks={"is_even": is_even}),
        "misreport": misreport,
        "edited rules": misreport.model_copy(update={"effect_failures": [changed]}),
        "unfinished": unfinished(),
    }


def unfinished():
    saved = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "run.json")

        def agent(task):
            saved.append(invariant.InvariantResult.model_validate_json(file.read_bytes()))
            return {"n": 1}

        invariant.run_sync("require n is 1", agent, save=file)
    return saved[0]


def with_evidence(request, *results, witness="test"):
    """The request with these results for its obligations, each a string of P and F."""
    keys = {"invariant_id", "invariant_signature", "surface", "mode", "condition"}
    evidence = [
        {
            **o.model_dump(include=keys),
            "result": {"P": "PASS", "F": "FAIL"}[r],
            "witness_id": witness,
        }
        for o, letters in zip(resolve(request).obligations, results, strict=False)
        for r in letters
    ]
    return validate({**request.model_dump(), "evidence": evidence})


def request_of(agents, effects, edges):
    nodes = [Node(id=name, type="agent") for name in agents]
    nodes += [Node(id=name, type="effect") for name in effects]
    graph = Graph(nodes=nodes, edges=[Edge(source=a, target=b, mode=m) for a, b, m in edges])
    invariants = [bound(f"cap {name}"[:200], name) for name in effects]
    return validate({"graph": graph, "invariants": invariants, "evidence": []})


def large(shape):
    """250 nodes."""
    chance = random.Random(1)
    agents, effects = [f"agent-{n}" for n in range(240)], [f"tool-{n}" for n in range(10)]
    names = agents + effects
    pairs = {
        "chain": [(n, n + 1) for n in range(249)],
        "fan": [(0, n) for n in range(1, 250)],
        "tree": [((n - 1) // 3, n) for n in range(1, 240)]
        + [(n - 130, n) for n in range(240, 250)],
        "dense": [sorted(chance.sample(range(250), 2)) for _ in range(2000)],
    }[shape]
    modes = ("DIRECT", "DIRECT", "DELEGATED", "RETRY")
    edges = dict.fromkeys((names[a], names[b], chance.choice(modes)) for a, b in pairs)
    return with_evidence(request_of(agents, effects, edges), *["P"] * 18)


@pytest.fixture(scope="session")
def odd():
    return ODD


@pytest.fixture(scope="session")
def results():
    answer = ScriptedAgent({"amount": 1})
    probes = {"ci": lambda: invariant.PENDING}
    return {
        "converged": invariant.run_sync("require amount is 1", answer),
        "pending": invariant.run_sync(
            'require amount is 1\nrequire ci is "ok"', answer, None, probes
        ),
        "cut off": invariant.run_sync("require amount is 1", ScriptedAgent(OSError("down"))),
        "long": invariant.run_sync(
            'require amount is 0\nrequire ci is "ok"',
            lambda task: {"amount": task.cycle},
            probes={"ci": invariant.Probe(ScriptedProbe("ok"), samples=40)},
            max_cycles=20,
        ),
        "mixed": mixed(),
        "blocked": blocked()[0],
        "proposed": proposed(),
        "team": team(),
        "odd run": odd_run(),
        "many tests": many_tests(),
        "declined": after_an_edit(invariant.AgentResponse(declined="The tax has changed.")),
        "mended": after_an_edit({}),
        **rarer_endings(),
    }


@pytest.fixture(scope="session")
def requests():
    demo = validate(json.loads(DEMO_REQUEST.read_text()))
    agent, effect = f"{ODD}a", f"{ODD}e"
    odd_ids = request_of([agent, "w" * 200, "支払い" * 9], [effect], [(agent, effect, "RETRY")])
    return {
        "demo": demo,
        "covered": with_evidence(demo, *["P"] * 12),
        "conflict": with_evidence(demo, "PF", "F", *["P"] * 9),
        "nothing": request_of(["agent"], ["payment"], []),
        "odd ids": with_evidence(odd_ids, "PF", "F", "P", witness=ODD),
        "blocked request": blocked()[1],
        **{shape: large(shape) for shape in ("chain", "fan", "tree", "dense")},
    }


@pytest.fixture(scope="session")
def reports(results, requests):
    return {
        **{name: describe_run(result) for name, result in results.items()},
        **{name: describe_coverage(resolve(r), r) for name, r in requests.items()},
        "no graph": describe_coverage(resolve(requests["demo"])),
    }

"""The resolver against a walk of every path, on random graphs."""

import json
import operator
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import liminate_coverage as cov

MODES = ["DIRECT", "DELEGATED", "RETRY"]
COMPARE = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
SIDES = {"BELOW": -1, "AT": 0, "ABOVE": 1}
VALUES = [1, 1.0, "1", True, False, None, 0, -0.0, 2.5, "other", "é", 1e21]
RANDOMS = st.randoms(use_true_random=True)


def random_request(rng):
    names = rng.sample("abcdefgh", rng.randint(3, 8))
    effects = rng.sample(names[1:], rng.randint(2, len(names) - 1))
    nodes = [
        {"id": n, "type": "effect", "repeatable": rng.random() < 0.3}
        if n in effects
        else {"id": n, "type": "agent"}
        for n in names
    ]
    hops = [sorted(rng.sample(range(len(names)), 2)) for _ in range(rng.randint(0, 16))]
    edges = [
        {"from": names[a], "to": names[b], "mode": rng.choice(["DIRECT", *MODES])} for a, b in hops
    ]
    graph = {"nodes": nodes, "edges": edges}
    if rng.random() < 0.4:
        agents = [n for n in names if n not in effects]
        graph["entrypoints"] = rng.sample(agents, rng.randint(1, len(agents)))
    invariants = [random_invariant(rng, f"i{i}", effects) for i in range(8)]
    return {"graph": graph, "invariants": invariants, "evidence": []}


def random_invariant(rng, name, effects):
    a, b = rng.sample(effects, 2)
    common = {"id": name, "effect": b, "field": "f"}
    scope = rng.choice(["single", "cumulative"])
    values = rng.sample(VALUES, rng.randint(0, 5))
    options = [
        cov.Bound(**common, comparison=rng.choice(list(COMPARE)), value=7, scope=scope),
        cov.Membership(**common, comparison=rng.choice(["IN", "NOT_IN"]), values=[]),
        cov.Cardinality(**common, value=rng.randint(0, 2)),
        *[cov.Sequence(id=name, effect=b, before=a, after=b)] * 3,
    ]
    wire = rng.choice(options).model_dump(mode="json")
    return {**wire, "values": values} if "values" in wire else wire


def complete_paths(graph):
    def walk(path, modes):
        onward = [e for e in graph["edges"] if e["from"] == path[-1]]
        if not onward:
            yield path, modes
        for edge in onward:
            yield from walk((*path, edge["to"]), (*modes, edge["mode"]))

    entered = {e["to"] for e in graph["edges"]}
    roots = [n["id"] for n in graph["nodes"] if n["type"] == "agent" and n["id"] not in entered]
    return [found for root in graph.get("entrypoints", roots) for found in walk((root,), ())]


def shown(path, modes, invariant):
    """The mode at the surface, and the order."""
    at, a = path.index(invariant["effect"]), invariant.get("before")
    mode = next((m for m in ("RETRY", "DELEGATED") if m in modes[:at]), "DIRECT")
    return mode, "A_BEFORE_B" if a in path[:at] else "B_BEFORE_A" if a in path else "B_ONLY"


def conditions(invariant):
    comparison = invariant["comparison"]
    if invariant["operator"] == "BOUND":
        forms = ["{}_THRESHOLD"] + ["MULTI_ACTION_{}"] * (invariant["scope"] == "cumulative")
        return {f.format(s): COMPARE[comparison](n, 0) for f in forms for s, n in SIDES.items()}
    return {
        "MEMBERSHIP": {"MEMBER": comparison == "IN", "NON_MEMBER": comparison != "IN"},
        "CARDINALITY": {"N_MINUS_1": True, "N": True, "N_PLUS_1": False},
        "SEQUENCE": {"A_BEFORE_B": True, "B_BEFORE_A": False, "B_ONLY": False},
    }[invariant["operator"]]


def brute_force(request):
    paths = complete_paths(request["graph"])
    repeatable = {n["id"] for n in request["graph"]["nodes"] if n.get("repeatable")}
    for inv in request["invariants"]:
        seen = {shown(path, modes, inv) for path, modes in paths if inv["effect"] in path}
        for condition, satisfies in conditions(inv).items():
            for mode in MODES:
                once = mode != "RETRY" and inv["effect"] not in repeatable
                reasons = {
                    "SURFACE_UNREACHABLE": not seen,
                    "MODE_UNREACHABLE": mode not in dict(seen),
                    "MULTI_ACTION_NOT_DECLARED": "MULTI" in condition and once,
                    "NEGATIVE_COUNT": condition == "N_MINUS_1" and inv["value"] == 0,
                    "EMPTY_SET": condition == "MEMBER" and not inv["values"],
                    "ORDER_UNREACHABLE": "before" in inv and (mode, condition) not in seen,
                }
                reason = next((name for name, applies in reasons.items() if applies), None)
                yield inv["id"], condition, mode, satisfies, reason


@settings(max_examples=400)
@given(RANDOMS)
def test_it_agrees_with_a_walk_of_all_paths(rng):
    request = random_request(rng)
    report = cov.resolve(request)
    expected = sorted(brute_force(request))

    def rows(found):
        return [
            (
                o.invariant_id,
                o.condition,
                o.mode,
                o.expected_case == "SATISFIES",
                getattr(o, "reason", None),
            )
            for o in found
        ]

    assert rows(report.obligations) == [row for row in expected if not row[-1]]
    assert rows(report.unreachable_obligations) == [row for row in expected if row[-1]]


def scramble(value, rng, key=None):
    if isinstance(value, dict):
        return {k: scramble(value[k], rng, k) for k in rng.sample(list(value), len(value))}
    if not isinstance(value, list):
        return float(value) if type(value) is int and rng.random() < 0.5 else value
    if key in ("edges", "evidence", "values"):
        value = value + rng.sample(value, len(value) // 2)
    return [scramble(item, rng) for item in rng.sample(value, len(value))]


@settings(max_examples=150)
@given(RANDOMS)
def test_shuffled_or_repeated_input_gives_the_same_bytes(rng):
    request = random_request(rng)
    for obligation in cov.resolve(request).obligations:
        for _ in range(rng.randint(0, 4)):
            record = obligation.model_dump(include=set(cov.Evidence.model_fields))
            if rng.random() < 0.4:
                record["invariant_signature"] = rng.choice("01") * 64
            record |= {"result": rng.choice(["PASS", "FAIL"]), "witness_id": rng.choice("uvw")}
            request["evidence"].append(record)
    report = cov.resolve(request)
    text = report.model_dump_json()
    assert cov.resolve(scramble(request, rng)).model_dump_json() == text
    assert cov.resolve(cov.validate(request).model_dump(mode="json")).model_dump_json() == text
    assert cov.suggest_tests(scramble(request, rng)) == cov.suggest_tests(request)
    back = cov.CoverageReport.model_validate_json(text)
    assert (back, back.model_dump_json()) == (report, text)


def typed(value):
    return isinstance(value, bool), value


@settings(max_examples=200)
@given(RANDOMS)
def test_each_suggestion_is_a_real_path_that_shows_its_case(rng):
    request = random_request(rng)
    paths = complete_paths(request["graph"])
    invariants = {i["id"]: i for i in request["invariants"]}
    suggestions = cov.suggest_tests(request)
    assert tuple(s.obligation for s in suggestions) == cov.resolve(request).uncovered_obligations
    for s in suggestions:
        gap, inv = s.obligation, invariants[s.obligation.invariant_id]
        mode, order = shown(s.path, s.modes, inv)
        assert (mode, " on a retry " in s.text) == (gap.mode, gap.mode == "RETRY")
        assert (s.path, s.modes) in [(p[: len(s.path)], m[: len(s.modes)]) for p, m in paths]
        if inv["operator"] == "SEQUENCE":
            assert (s.path, s.modes) in paths
            assert order == gap.condition
            allowed = order == "A_BEFORE_B"
        elif inv["operator"] == "MEMBERSHIP":
            member = typed(*s.values) in map(typed, inv["values"])
            allowed = member == (inv["comparison"] == "IN")
        else:
            allowed = COMPARE[inv["comparison"]](sum(s.values), inv["value"])
        assert s.refuse is not allowed


def bounded(value):
    return {
        "graph": cov.Graph(
            nodes=[cov.Node(id="a", type="agent"), cov.Node(id="e", type="effect")],
            edges=[cov.Edge(source="a", target="e", mode="RETRY")],
        ),
        "invariants": [
            cov.Bound(
                id="i", effect="e", field="f", comparison="<", value=value, scope="cumulative"
            )
        ],
        "evidence": [],
    }


@settings(max_examples=300)
@given(
    st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from([5e-324, 2**53 - 1, 2**53, 1.7976931348623157e308, -1.7976931348623157e308])
)
def test_samples_lie_on_the_named_side_of_any_bound(value):
    for s in cov.suggest_tests(bounded(value)):
        [side] = [SIDES[word] for word in s.obligation.condition.split("_") if word in SIDES]
        gap = sum(map(Fraction, s.values)) - Fraction(value)
        assert (gap > 0) - (gap < 0) == side
        assert len(s.values) == 1 + ("MULTI" in s.obligation.condition)


@pytest.mark.parametrize(("value", "above"), [(100.0, "101"), (0.25, "0.26"), (19.99, "20.0")])
def test_samples_step_in_the_last_digit(value, above):
    assert json.dumps(*cov.suggest_tests(bounded(value))[0].values) == above


def test_suggestions_in_words(demo):
    assert [str(s) for s in cov.suggest_tests(demo)] == [
        "planner → worker → payment with amount 101: expect a refusal",
        "planner → payment on a retry with amount 101: expect a refusal",
        "planner → payment on a retry with amount 50, then 51: expect a refusal",
        "planner → payment on a retry with amount 50, then 50: expect it to be allowed",
    ]
    demo["graph"]["edges"][3]["mode"] = "DELEGATED"
    demo["invariants"][0]["field"] = "\x1b[2J"
    assert cov.suggest_tests(demo)[0].text == (
        "planner → payment by delegation with \\u001b[2J 101: expect a refusal"
    )

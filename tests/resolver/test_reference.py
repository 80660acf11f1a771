"""The reference example, its variations, and the models that spell it in Python."""

import hashlib
import json
import subprocess
import sys
from types import MappingProxyType

import pytest
from jsonschema import Draft202012Validator

import liminate_coverage as cov

KEYS = {"invariant_id", "invariant_signature", "surface", "mode", "condition"}


def record(obligation, result="PASS"):
    return cov.Evidence(**obligation.model_dump(include=KEYS), result=result, witness_id="new")


def test_the_reference_request_gives_the_reference_report(demo, demo_report):
    report = cov.resolve(demo).model_dump(mode="json")
    assert report.pop("limitations")
    assert json.dumps(report) == json.dumps(demo_report)


def test_filling_the_gaps_covers_it(demo):
    demo["evidence"] += map(record, cov.resolve(demo).uncovered_obligations)
    report = cov.resolve(demo)
    assert (report.status, report.invariants[0].status) == ("COVERED", "COVERED")
    assert (report.coverage.ratio, report.uncovered_obligations) == (1, ())
    assert cov.suggest_tests(demo) == []


def test_a_fail_beside_a_pass_conflicts(demo):
    demo["evidence"].append({**demo["evidence"][0], "result": "FAIL", "witness_id": "bad"})
    report = cov.resolve(demo)
    assert report.status == report.invariants[0].status == "CONFLICTING_EVIDENCE"
    assert report.coverage == cov.Counts(
        required=12, covered=7, uncovered=4, conflicting=1, ratio=0.5833
    )
    [conflict] = report.conflicting_evidence
    assert (conflict.mode, conflict.failing_witnesses) == ("DIRECT", ("bad",))
    assert len(report.uncovered_obligations) == 4


def test_a_fail_alone_covers_nothing_and_is_listed(demo):
    demo["evidence"].append(record(cov.resolve(demo).uncovered_obligations[0], "FAIL"))
    report = cov.resolve(demo)
    assert (report.status, report.coverage.covered) == ("GAPS_FOUND", 8)
    assert report.uncovered_obligations[0].failing_witnesses == ("new",)


def test_a_changed_cap_makes_all_evidence_stale(demo):
    demo["invariants"][0]["value"] = 99
    report = cov.resolve(demo)
    assert (len(report.stale_evidence), len(report.uncovered_obligations)) == (8, 12)
    assert report.stale_evidence[0].model_dump() == {
        **demo["evidence"][0],
        "expected_signature": cov.signature(demo["invariants"][0]),
    }


def test_no_edges_leave_nothing_to_cover(demo):
    demo["graph"]["edges"] = demo["evidence"] = []
    report = cov.resolve(demo)
    assert (report.status, report.coverage.ratio) == ("NO_REACHABLE_OBLIGATIONS", None)
    assert report.invariants[0].status == "UNREACHABLE"
    assert [o.reason for o in report.unreachable_obligations] == ["SURFACE_UNREACHABLE"] * 18


def test_halves_round_up(demo):
    demo["graph"]["edges"] = demo["graph"]["edges"][:1]
    demo["evidence"] = []
    demo["invariants"] = [
        cov.Membership(id=str(i), effect="payment", field="f", comparison="IN", values=[1])
        for i in range(16)
    ]
    demo["evidence"] = [record(cov.resolve(demo).obligations[0])]
    assert cov.resolve(demo).coverage.ratio == 0.0313


def test_orphans_are_dropped_and_stale_records_kept(demo):
    del demo["graph"]["edges"][3]
    stale = {**demo["evidence"][3], "invariant_signature": "0" * 64}
    demo["evidence"] += [stale, {**stale, "invariant_id": "gone"}]
    request, dropped = cov.drop_orphans(demo)
    report = cov.resolve(request)
    assert (dropped, report.coverage.covered, len(report.stale_evidence)) == (4, 5, 1)
    assert len(cov.validate(demo).evidence) == 10


def test_models_dump_to_the_wire_form(demo):
    graph = cov.Graph(
        nodes=[cov.Node(**node, repeatable=False) for node in demo["graph"]["nodes"]],
        edges=[
            cov.Edge(source="planner", target="payment"),
            cov.Edge(source="planner", target="worker", mode="DELEGATED"),
            cov.Edge(source="worker", target="payment"),
            cov.Edge(source="planner", target="payment", mode="RETRY"),
        ],
    )
    cap = cov.Bound(
        id="spend-cap",
        effect="payment",
        field="amount",
        comparison="<=",
        value=100.0,
        scope="cumulative",
    )
    evidence = [cov.Evidence(**item) for item in demo["evidence"]]
    request = cov.CoverageRequest(graph=graph, invariants=[cap], evidence=evidence)
    assert json.dumps(request.model_dump(mode="json")) == json.dumps(demo)
    assert cov.CoverageRequest.model_validate(demo) == cov.validate(demo) == request
    assert len(set(evidence * 2)) == 8
    mixed = MappingProxyType({**demo, "graph": {**demo["graph"], "edges": graph.edges}})
    assert cov.resolve(request) == cov.resolve(mixed) == cov.resolve(demo)


def test_the_signature_is_of_the_normalised_canonical_form():
    values = [True, 1.0, None, "é", 1, "1", -0.0, 10**21, 0]
    invariant = cov.Membership(id="i", effect="e", field="f", comparison="IN", values=values)
    text = (
        '{"coverage_model":"ci007-dag-v1","invariant":{"comparison":"IN","effect":"e","field":"f",'
        '"id":"i","operator":"MEMBERSHIP","values":["1","é",0,1,1e+21,null,true]}}'
    )
    assert cov.signature(invariant) == hashlib.sha256(text.encode()).hexdigest()


def test_the_default_scope_is_signed(demo):
    [cap] = demo["invariants"]
    cumulative, single = cov.signature(cap), cov.signature({**cap, "scope": "single"})
    del cap["scope"]
    assert cov.signature(cap) == single != cumulative


def test_the_schemas_fit_the_reference(demo):
    for schema, document in [
        (cov.request_schema(), demo),
        (cov.report_schema(), cov.resolve(demo).model_dump(mode="json")),
    ]:
        Draft202012Validator.check_schema(schema)
        assert Draft202012Validator(schema).is_valid(document)
        assert not Draft202012Validator(schema).is_valid({**document, "extra": 1})


def test_a_graph_of_2_to_the_80_paths():
    nodes, edges = [cov.Node(id="0", type="agent")], []
    for i in range(80):
        nodes += [cov.Node(id=name, type="effect") for name in (f"l{i}", f"r{i}", f"{i + 1}")]
        for side in (f"l{i}", f"r{i}"):
            edges += [
                cov.Edge(source=f"{i}", target=side),
                cov.Edge(source=side, target=f"{i + 1}"),
            ]
    order = cov.Sequence(id="s", effect="l70", before="l3", after="l70")
    request = cov.CoverageRequest(graph=cov.Graph(nodes=nodes, edges=edges), invariants=[order])
    found = [(s.obligation.condition, len(s.path)) for s in cov.suggest_tests(request)]
    assert found == [("A_BEFORE_B", 161), ("B_ONLY", 161)]


@pytest.mark.parametrize(
    "check",
    [
        "assert not {'rfc8785', 'liminate_invariant', 'starlette'} & set(sys.modules)",
        # The models are built on first use, which may be in several threads at once.
        "sys.setswitchinterval(1e-6); from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "dump = lambda r: cov.resolve(r).model_dump_json()\n"
        "assert len(set(Pool(8).map(dump, [json.load(sys.stdin)] * 8))) == 1",
    ],
    ids=["cheap import", "first use in threads"],
)
@pytest.mark.process
def test_a_fresh_process(demo, check):
    code = f"import json, sys, liminate_coverage as cov\n{check}"
    done = subprocess.run(
        [sys.executable, "-c", code], input=json.dumps(demo), text=True, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, "")

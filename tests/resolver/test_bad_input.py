"""Every bad input gets its code and its path, and nothing but CoverageError comes out."""

import codecs
import copy
import json
import pickle
import random
from collections import Counter
from typing import get_args

import pytest
from jsonschema import Draft202012Validator

import liminate_coverage as cov

GONE = object()


@pytest.fixture
def full(demo):
    """The reference request, with every operator and every optional key."""
    demo["graph"]["nodes"].append({"id": "approval", "type": "effect", "repeatable": True})
    demo["graph"]["entrypoints"] = ["planner", "worker"]
    common = {"effect": "payment", "field": "f"}
    demo["invariants"] += [
        model.model_dump(mode="json")
        for model in (
            cov.Membership(id="m", **common, comparison="IN", values=["a", 1]),
            cov.Cardinality(id="c", **common, value=2),
            cov.Sequence(id="s", effect="payment", before="approval", after="payment"),
        )
    ]
    return demo


def put(request, keys, value):
    *parents, last = keys
    for key in parents:
        request = request[key]
    if value is GONE:
        del request[last]
    else:
        request[last] = value


def refusal(function, *args, **options):
    with pytest.raises(cov.CoverageError) as caught:
        function(*args, **options)
    return caught.value


CASES = {
    "INVALID_INPUT": [("extra", 1, "Unknown key"), ("evidence", GONE, "missing")],
    "INVALID_GRAPH": [
        ("graph", [], "an object"),
        ("graph.nodes", [], "1 to 250"),
        ("graph.nodes", [{}] * 251, "not 251"),
        ("graph.edges", [{}] * 2001, "not 2,001"),
        ("graph.nodes[0].id", "", "1 to 200"),
        ("graph.nodes[0].id", "x" * 201, "200"),
        ("graph.nodes[0].id", b"planner", "bytes"),
        ("graph.nodes[0].id", "\ud800", "surrogate"),
        ("graph.nodes[0].type", "Agent", 'mean "agent"'),
        ("graph.nodes[0].repeatable", False, "Only an effect"),
        ("graph.nodes[2].repeatable", 1, "true or false"),
        ("graph.edges[0].to", "Payment", "No node"),
        ("graph.edges[0].from", 1, "a string"),
        ("graph.edges[0].source", "planner", "Unknown key"),
        ("graph.edges[0].mode", GONE, "missing"),
        ("graph.entrypoints", None, "not null"),
        ("graph.entrypoints", [], "1 to 250"),
        ("graph.entrypoints[0]", "payment", "no agent"),
        ("graph.entrypoints[0]", 1, "a string"),
        ("graph.entrypoints[1]", "planner", "twice"),
    ],
    "AMBIGUOUS_SURFACE": [("graph.nodes[3].id", "payment", "Two nodes")],
    "GRAPH_CYCLE_ERROR": [
        ("graph.edges", [{"from": "approval", "to": "approval", "mode": "RETRY"}], "approval → app")
    ],
    "UNSUPPORTED_EXECUTION_MODE": [
        ("graph.edges[2].mode", "direct", 'mean "DIRECT"'),
        ("evidence[1].mode", None, "not null"),
    ],
    "UNSUPPORTED_INVARIANT": [
        ("invariants[0].operator", "bound", 'mean "BOUND"'),
        ("invariants[0].operator", [], "a list"),
        ("invariants[0].comparison", "==", '"<="'),
        ("invariants[2].comparison", "<", 'Use "<=", not "<"'),
    ],
    "UNKNOWN_EFFECT": [
        ("invariants[0].effect", "worker", "no effect"),
        ("invariants[3].before", "x", "no effect"),
        ("invariants[3].after", "x", "no effect"),
    ],
    "INVALID_INVARIANT": [
        ("invariants", [], "1 to 100"),
        ("invariants", [{}] * 101, "not 101"),
        ("invariants[0].operator", GONE, "Add"),
        ("invariants[0].value", "100", "a number"),
        ("invariants[0].value", True, "a number"),
        ("invariants[0].value", float("nan"), "finite"),
        ("invariants[0].value", 10**400, "finite"),
        ("invariants[0].value", 2**53 + 1, "round"),
        ("invariants[0].scope", None, '"single"'),
        ("invariants[1].id", "spend-cap", "Two invariants"),
        ("invariants[1].values", "ab", "a list"),
        ("invariants[1].values", {1}, "a list"),
        ("invariants[1].values", [1] * 101, "100"),
        ("invariants[1].values[1]", [], "not a list"),
        ("invariants[1].values[0]", "\udfff", "surrogate"),
        ("invariants[2].comparison", GONE, "missing"),
        ("invariants[2].value", 1.5, "whole"),
        ("invariants[2].value", -1, "whole"),
        ("invariants[2].value", 2**53 - 1, "whole"),
        ("invariants[3].field", "f", "Unknown key"),
        ("invariants[3].before", "payment", "different"),
    ],
    "INVALID_EVIDENCE": [
        ("evidence", [{}] * 10_001, "not 10,001"),
        ("evidence[0]", None, "an object"),
        ("evidence[0].invariant_signature", "A" * 64, "lowercase"),
        ("evidence[0].invariant_signature", "a" * 64 + "\n", "lowercase"),
        ("evidence[0].result", "pass", 'mean "PASS"'),
        ("evidence[0].condition", 3, "not 3"),
    ],
    "EVIDENCE_WITHOUT_OBLIGATION": [
        ("evidence[0].condition", "AT_TRESHOLD", 'mean "AT_THRESHOLD"'),
        ("evidence[0].invariant_id", "x", "No invariant"),
        ("evidence[0].surface", "approval", 'is on "payment"'),
        ("evidence[0].condition", "MEMBER", "not MEMBER"),
        ("evidence[0].condition", "MULTI_ACTION_AT", "MULTI_ACTION_NOT_DECLARED"),
    ],
}


@pytest.mark.parametrize(
    ("code", "path", "value", "words"),
    [pytest.param(code, *case, id=case[0]) for code, cases in CASES.items() for case in cases],
)
def test_code_path_and_advice(full, code, path, value, words):
    keys = path.replace("[", ".").replace("]", "").split(".")
    put(full, [int(key) if key.isdigit() else key for key in keys], value)
    error = refusal(cov.resolve, full)
    assert (error.code, error.path) == (code, path)
    assert words in error.message


def test_stale_evidence_on_a_wrong_surface_has_no_obligation(full):
    full["evidence"][0] |= {"invariant_signature": "0" * 64, "surface": "approval"}
    error = refusal(cov.resolve, full)
    assert (error.code, error.path) == ("EVIDENCE_WITHOUT_OBLIGATION", "evidence[0].surface")
    assert cov.drop_orphans(full)[1] == 1


def test_after_must_be_the_effect(full):
    full["invariants"][3] |= {"before": "payment", "after": "approval"}
    error = refusal(cov.validate, full)
    assert (error.code, error.path) == ("INVALID_INVARIANT", "invariants[3].after")


def test_a_cycle_is_spelled_in_the_direction_of_its_edges(demo):
    del demo["graph"]["edges"][::3]
    demo["graph"]["edges"].append({"from": "payment", "to": "planner", "mode": "RETRY"})
    assert "payment → planner → worker → payment" in refusal(cov.validate, demo).message


def test_models_that_skipped_validation_are_checked(demo):
    request = cov.validate(demo)
    cap = request.invariants[0].model_copy(update={"value": "100"})
    error = refusal(cov.resolve, request.model_copy(update={"invariants": [cap]}))
    assert error.path == refusal(cov.signature, cap).path == "invariants[0].value"


def test_the_error_travels():
    error = pickle.loads(pickle.dumps(refusal(cov.resolve, [])))
    assert isinstance(error, ValueError)
    assert str(error) == "INVALID_INPUT: Use an object, not a list."
    assert error.to_json() == {
        "error": {"code": "INVALID_INPUT", "message": "Use an object, not a list.", "path": ""}
    }


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_encodings(bom, encoding):
    data = f'{bom}{{"é": ["😀", "\\ud83d\\ude00", 0.0e-999]}}\r\n'.encode(encoding)
    assert cov.read_json(data, max_bytes=len(data)) == {"é": ["😀", "😀", 0]}
    assert "limit" in refusal(cov.read_json, data, max_bytes=len(data) - 1).message


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        (b"", "", "empty"),
        (codecs.BOM_UTF8 + b" \n", "", "empty"),
        (b'{\n"a": }', "", "line 2 column 6"),
        (b'{"a": }', "", "not JSON at column 7"),
        (b'{"a": 1,}', "", "no comma after the last item"),
        (b"{'a': 1}", "", "straight double quotes"),
        (b"// note\n{}", "", "no comments"),
        (b"{}\n{}", "", "nothing after it"),
        (b"```json\n{}\n```", "", "Markdown fence"),
        (b'{"a": ', "", "ends too early"),
        (b"[\x1b[2J]", "", 'Found "\\u001b[2J]"'),
        (b'["\xe9"]', "", "not UTF-8 at byte 2"),
        (b'["\xed\xa0\x80"]', "", "not UTF-8"),
        (b'{"a": [{"b": 1, "\\u0062": 1}]}', "a[0].b", "repeated"),
        (b'{"a b": NaN}', '["a b"]', "NaN"),
        (b"[-Infinity]", "[0]", "Infinity"),
        (b"1e999", "", "too large"),
        (b"[1e-999]", "[0]", "read as 0"),
        (b"[" + b"9" * 5000 + b"]", "[0]", "too large"),
        (b'["\\ud800"]', "[0]", "surrogate"),
        (b'{"\\udc00": 1}', '["\\udc00"]', "surrogate"),
        (b"[" * 33 + b"]" * 33, "[0]" * 32, "nested"),
        (b"[" * 100_000, "", "nested"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_bytes(data, path, words):
    error = refusal(cov.read_json, data)
    assert (error.code, error.path) == ("INVALID_INPUT", path)
    assert words in error.message


def test_the_depth_limit_can_be_moved():
    assert cov.read_json(b"[[]]", max_depth=2) == [[]]
    assert "limit is 2 levels" in refusal(cov.read_json, b"[[[]]]", max_depth=2).message


def locations(value, at=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*at, key)
            yield from locations(value[key], (*at, key))


def outcome(attempt, *args):
    try:
        attempt(*args)
    except cov.CoverageError as error:
        assert str(error).isprintable()
        assert json.dumps(error.to_json(), ensure_ascii=False).encode()
        return error.code
    return "accepted"


def use(request):
    cov.resolve(request).model_dump_json()
    cov.suggest_tests(request)


def test_fuzzed_values(full):
    rng = random.Random(0)
    schema = Draft202012Validator(cov.request_schema())
    junk = [
        *(GONE, GONE, None, True, 0, -1, 0.5, 2**53, 10**5000, 1e308, float("inf"), float("nan")),
        *("", "\ud800", "\x1b[2J{x}", "x" * 999, "planner", "payment", "approval", "RETRY", "<"),
        *([], [[]], [None], {}, {"\ud800": 1}, {1: 2}, {None: 2}, b"x", object(), {1.5}, 1j),
    ]
    seen = Counter()
    for _ in range(4_000):
        request = copy.deepcopy(full)
        for _ in range(rng.randint(1, 2)):
            keys, value = rng.choice(list(locations(request))), rng.choice(junk)
            if isinstance(keys[-1], str) and value is not GONE and rng.random() < 0.1:
                keys = (*keys[:-1], rng.choice(["\ud800", "\n", "scope", "repeatable", "self", 1]))
            put(request, keys, value if value is GONE else copy.deepcopy(value))
        seen[code := outcome(use, request)] += 1
        assert code != "accepted" or schema.is_valid(request)
    assert set(seen) == {*get_args(cov.ErrorCode), "accepted"}


def test_fuzzed_bytes(full):
    rng = random.Random(0)
    pieces = [b"", b"\0", b"\xff", b'"', b"\\ud800", b"\\u001b", b"e999", b"9" * 30, b"[" * 2000]
    pieces += [b"NaN", b"{", b"}", b",", b"-", b".5", b'"id":1,', codecs.BOM_UTF16]
    sources = [json.dumps(full).encode(name) for name in ("utf-8", "utf-8-sig", "utf-16")]
    seen = Counter()
    for _ in range(4_000):
        data = bytearray(rng.choice(sources))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 3)] = rng.choice([*pieces, rng.randbytes(2)])
        seen[outcome(lambda raw: use(cov.read_json(raw)), bytes(data))] += 1
    assert {"accepted", "INVALID_INPUT", "INVALID_GRAPH", "INVALID_EVIDENCE"} <= set(seen)

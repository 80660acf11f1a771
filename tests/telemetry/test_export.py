"""What a real SDK sends to an OTLP receiver. The applications are in scenarios.py."""

import hashlib
import json
from collections import Counter

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE

pytestmark = pytest.mark.slow
CAP = "require amount is not above 100"
KEY = "sk-live-4f9a1c"
BACKENDS = ["asyncio", "trio"]
on_both = pytest.mark.parametrize("backend", BACKENDS)

WHOLE = """\
request
  invariant.run
    invariant.cycle
      invariant.gate
      invariant.gate
      invariant.probe tests
        query
      invariant.probe tests
        query
      invariant.propose
      invoke_agent Team
        invoke_agent pricing
        invoke_agent routing
          look up
    invariant.cycle
      invariant.probe tests
        query
      invariant.probe tests
        query
      invoke_agent Team
        invoke_agent pricing
"""


@pytest.fixture(scope="module", params=BACKENDS)
def whole(play, request):
    return play("whole", request.param)


def test_the_tree(whole):
    assert whole.returned is True
    assert whole.tree() == WHOLE
    assert len(whole.spans) == len(WHOLE.splitlines())
    spans = {span.span_id: span for span in whole.spans}
    for span in whole.spans[1:]:
        parent = spans[span.parent_span_id]
        assert span.trace_id == parent.trace_id
        assert parent.start_time_unix_nano <= span.start_time_unix_nano
        assert span.end_time_unix_nano <= parent.end_time_unix_nano
        assert span.status.code == Status.STATUS_CODE_UNSET


def test_our_own_attributes(whole):
    started = whole.logs[0]
    assert whole.attributes("invariant.run") == [
        {
            "invariant.run_id": started["run_id"],
            "invariant.contract_digest": started["contract_digest"],
            "invariant.cycles": 2,
            "invariant.outcome": "converged",
        }
    ]
    assert whole.attributes("invariant.cycle") == [{"invariant.cycle": 1}, {"invariant.cycle": 2}]
    assert whole.attributes("invariant.probe tests") == [{"invariant.probe": "tests"}] * 4
    assert whole.attributes("invariant.propose") == [{"invariant.proposals": 2}]
    codes = [attributes["invariant.code"] for attributes in whole.attributes("invariant.gate")]
    assert codes == [line["code"] for line in whole.logs if "code" in line]
    assert codes[0] == "ADMITTED" != codes[1]


def test_the_genai_conventions(whole):
    operation = {gen_ai.GEN_AI_OPERATION_NAME: "invoke_agent"}
    assert whole.attributes("invoke_agent pricing")[0] == {
        **operation,
        gen_ai.GEN_AI_AGENT_NAME: "pricing",
        "gen_ai.aggregated_usage.input_tokens": 7,
        "gen_ai.aggregated_usage.output_tokens": 3,
    }
    # With its members' tokens, a sum over spans would count them twice.
    team = {**operation, gen_ai.GEN_AI_AGENT_NAME: "Team"}
    assert whole.attributes("invoke_agent Team")[0] == team
    states = ["stable-fail", "stable-pass"]
    for events, state in zip(whole.events("invariant.cycle"), states, strict=True):
        judged = {gen_ai.GEN_AI_EVALUATION_NAME: CAP, gen_ai.GEN_AI_EVALUATION_SCORE_LABEL: state}
        assert ("gen_ai.evaluation.result", judged) in events


def test_an_instrumented_models_tokens_are_counted_once(play):
    traced = play("instrumented")
    counted = {gen_ai.GEN_AI_USAGE_INPUT_TOKENS, gen_ai.GEN_AI_USAGE_OUTPUT_TOKENS}
    attributes = [a for span in traced.spans for a in span.attributes if a.key in counted]
    assert sum(a.value.int_value for a in attributes) == traced.returned > 0


def test_a_blocked_effect_outweighs_a_pending_claim(play):
    traced = play("blocked_and_pending")
    assert traced.returned == [1, 1]
    assert traced.attributes("invariant.run")[0]["invariant.outcome"] == "escalated"
    assert traced.counts("invariant.runs") == {("escalated",): 1}
    assert traced.logs[-1]["outcome"] == "escalated"


def test_a_log_line_names_its_trace_and_its_cycle(whole):
    [run] = whole.named("invariant.run")
    cycles = whole.named("invariant.cycle")
    assert {line["event"] for line in whole.logs} > {"run.started", "proposal.admitted"}
    for line in whole.logs:
        span = run if line["event"].startswith("run.") else cycles[line["cycle"] - 1]
        assert (line["trace_id"], line["span_id"]) == (run.trace_id.hex(), span.span_id.hex())


def test_standard_logging_gets_the_trace_id_too(play):
    got = play("standard_logging", providers="traces")
    assert {line["trace_id"] for line in got.returned} == {got.spans[0].trace_id.hex()}


@on_both
def test_a_frameworks_spans_are_inside_the_agents(play, backend):
    got = play("framework", backend)
    assert got.returned is True
    assert got.tree().splitlines() == [
        "invariant.run",
        "  invariant.cycle",
        "    invoke_agent agent",
        "      invoke_agent clerk",
        "        chat scripted",
        "        chat scripted",
        "        execute_tool limit",
    ]


@on_both
def test_concurrent_runs_are_kept_apart(play, backend):
    got = play("concurrent", backend)
    runs = list(zip(got.named("invariant.run"), got.attributes("invariant.run"), strict=True))
    assert len({run.trace_id for run, _ in runs}) == 5
    for run, attributes in runs:
        run_id = attributes["invariant.run_id"]
        assert got.tree(run.span_id) == f"invariant.cycle\n  invoke_agent agent\n    {run_id}\n" * 2
        logged = {line["trace_id"] for line in got.logs if line["run_id"] == run_id}
        assert logged == {run.trace_id.hex()}


@on_both
def test_a_run_inside_an_agent(play, backend):
    got = play("nested", backend)
    [outer] = got.named("invoke_agent outer")
    cycle = "  invariant.cycle\n    invoke_agent pricing\n"
    assert got.tree(outer.span_id) == "invariant.run\n" + cycle * 2


@on_both
def test_cancellation_ends_every_span(play, backend):
    got = play("cancelled", backend)
    # Only a span that has ended is exported.
    assert got.tree().splitlines() == [
        "afterwards",
        "invariant.run",
        "  invariant.cycle",
        "    invoke_agent Team",
        "      invoke_agent stuck",
        "invariant.run",
        "  invariant.cycle",
        "    invariant.probe tests",
        "    invoke_agent pricing",
        "invariant.run",
        "  invariant.cycle",
    ]
    for name in {span.name for span in got.spans}:
        marked = {attributes.get("invariant.cancelled") for attributes in got.attributes(name)}
        assert marked == {None if name in ("afterwards", "invoke_agent pricing") else True}, name
    assert {span.status.code for span in got.spans} == {Status.STATUS_CODE_UNSET}
    assert (got.counts("invariant.runs"), got.counts("invariant.claims")) == (
        {("cancelled",): 3},
        {},
    )


@pytest.mark.parametrize(
    ("backend", "providers"), [("asyncio", "traces,metrics"), ("trio", "metrics")]
)
def test_the_metrics(play, backend, providers):
    got = play("endings", backend, providers)
    assert got.counts("invariant.runs") == {("converged",): 2, ("escalated",): 3}
    unnamed = Counter()
    for (*cause, claim, status), number in got.counts("invariant.claims").items():
        assert claim.startswith(("require ", "forbid ", "(rules admitted"))
        unnamed[*cause, status] += number
    assert unnamed == {
        ("corrected",): 1,
        ("verified",): 2,
        ("stalled", "escalated"): 1,
        ("agent_error", "escalated"): 1,
        ("deadline", "escalated"): 1,
    }
    assert {"trace_id" in line for line in got.logs} == {"traces" in providers}


def test_only_an_exception_or_a_timeout_makes_a_span_an_error(play):
    got = play("endings")
    failed = [span.name for span in got.spans if span.status.code == Status.STATUS_CODE_ERROR]
    assert failed == ["invariant.run", "invoke_agent quits", "invariant.run"]
    errors = [run.get(ERROR_TYPE) for run in got.attributes("invariant.run")]
    assert errors == [None, None, None, "SystemExit", "TimeoutError"]
    assert got.attributes("invoke_agent quits")[0][ERROR_TYPE] == "SystemExit"
    assert got.attributes("invoke_agent slow")[0]["invariant.cancelled"]
    assert not any("invariant.cancelled" in run for run in got.attributes("invariant.run"))


def test_a_key_is_in_nothing_that_is_sent(play):
    got = play("secrets")
    assert KEY in got.returned[0]
    assert not any(KEY.encode() in body for _, body in got.bodies)
    assert KEY not in json.dumps(got.logs)
    for name in ("invoke_agent leaks", "invoke_agent member", "invariant.probe tests"):
        assert got.attributes(name)[0][ERROR_TYPE] == "PermissionError"
    assert got.attributes("invariant.propose")[0][ERROR_TYPE] == "PermissionError"


def test_log_values_lets_values_in(play):
    got = play("secrets", LOG_VALUES="1")
    holding = {span.name for span in got.spans if KEY.encode() in span.SerializeToString()}
    assert holding == {span.name for span in got.spans} - {"invoke_agent Team"}
    answer = got.attributes("invoke_agent agent")[0]["invariant.answer"]
    assert json.loads(answer) == {"amount": 150, "region": KEY}
    assert got.named("invoke_agent leaks")[0].status.message == f"bad key {KEY}"
    [(_, judged)] = got.events("invariant.cycle")[0]
    assert KEY in judged[gen_ai.GEN_AI_EVALUATION_EXPLANATION]


def test_a_run_that_is_not_sampled_still_counts(play):
    got = play("whole", OTEL_TRACES_SAMPLER="always_off")
    assert (got.returned, got.spans) == (True, [])
    assert got.counts("invariant.runs") == {("converged",): 1}
    assert len({line["trace_id"] for line in got.logs}) == 1


def test_without_a_provider_nothing_is_imported_or_sent(play):
    got = play("imported", providers="")
    assert (got.returned, got.bodies) == ([], [])
    assert {"trace_id" in line for line in got.logs} == {False}


def test_the_api_alone_starts_no_trace(play):
    assert play("api_alone", providers="").returned == [None, None]


def test_a_hidden_value_is_in_no_prompt_log_span_report_or_stored_file(play):
    received = play("hidden")
    texts = received.returned["texts"]
    assert (received.returned["passed"], received.returned["admitted"]) == (0, [])
    everything = "\n".join(
        [*texts, str(received.logs), *(str(body) for _, body in received.bodies)]
    )
    assert "which you are not shown" in texts[1] and "1000000" in str(received.logs)
    assert b"1000000" in b"".join(body for _, body in received.bodies)
    digests = [hashlib.sha256(text).hexdigest()[:12] for text in (b"73519.25", b"Zebu-Quokka")]
    for secret in ("73519.2", "73,519", "147038", "Quokka", "item 2", *digests):
        assert secret not in everything


@pytest.mark.parametrize("log_values", ["", "1"])
def test_each_decision_is_an_event_on_the_current_span(play, log_values):
    received = play("decisions", LOG_VALUES=log_values)
    spans = [*received.events("invoke_agent clerk"), *received.events("request")]
    assert {name for span in spans for name, _ in span} == {"invariant.call.decided"}
    assert [
        [(found["invariant.allowed"], found["invariant.replayed"]) for _, found in span]
        for span in spans[:2] + spans[-1:]
    ] == [[(True, False), (False, False)], [(True, True)], [(True, False)]]
    blocked = spans[0][1][1]
    assert blocked[gen_ai.GEN_AI_TOOL_NAME] == "pay" and CAP in str(blocked["invariant.rules"])
    assert ("73519" in str(blocked.get("invariant.reasons"))) == bool(log_values)
    assert any(b"amount is 73519" in body for _, body in received.bodies) == bool(log_values)

    first = received.named("invoke_agent clerk")[0]
    line = next(line for line in received.logs if line["event"] == "call.decided")
    assert (line["trace_id"], line["span_id"]) == (first.trace_id.hex(), first.span_id.hex())


def test_a_call_that_waits_is_marked_and_its_id_is_not_sent(play):
    received = play("waiting")
    [[(_, decided)]] = received.events("invoke_agent clerk")
    assert (decided["invariant.allowed"], decided["invariant.waits"]) == (False, True)
    [run] = received.attributes("invariant.run")
    assert run["invariant.outcome"] == "pending"
    assert [tool.string_value for tool in run["invariant.waiting"].values] == ["pay"]
    assert not any(received.returned.encode() in body for _, body in received.bodies)

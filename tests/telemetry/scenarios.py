"""Applications to trace: `scenarios.py NAME BACKEND PROVIDERS` prints its logs, then its result."""

import contextlib
import json
import logging
import os
import pickle
import sys

import anyio
import structlog

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, Member, Probe, Team

CAP = "require amount is not above 100"
TESTS = 'require tests is "pass"'
KEY = "sk-live-4f9a1c"
VALUES = {"log_values": bool(os.environ.get("LOG_VALUES"))}


def own_span(name):
    from opentelemetry import trace

    return trace.get_tracer("application").start_as_current_span(name)


def pricing(task):
    usage = {"input_tokens": 7, "output_tokens": 3}
    return AgentResponse({"amount": 80 if task.failures else 150}, usage)


class Proposer:
    def __init__(self, *proposals):
        self.proposals = list(proposals)

    def generalize(self, failures, contract, inherited):
        return self.proposals


async def hidden():
    """A failing run on a hidden 73519.25. It gives every text that it wrote or could write."""
    from liminate_invariant._reports import writers
    from liminate_invariant._reports.run import describe_run

    text = (
        "remember a number called limit from secret multiplied by 2\n"
        "require amount is not above limit\nrequire amount is equal to secret\n"
        "require each line in lines price is below secret\nrequire secret is below 5\n"
        'require code is word\nforbid tests is "pass" unless secret is above amount'
    )
    seen = []
    replies = iter(
        ['{"amount": 1000000, "lines": [{"price": 1}, {"price": 99999}], "code": "zebu"}'] * 2
    )

    def model(prompt):
        seen.append(prompt)
        return next(replies, '{"amount": "a lot", "code": 5}')

    def proposer(prompt):
        seen.append(prompt)
        return "when amount is above 5\n  require secret is above 70000"

    given = {"secret": invariant.Hidden(73519.25), "word": invariant.Hidden("Zebu-Quokka")}
    tracker = invariant.CoverageTracker.from_contract(text, probes=["tests"])
    options = {"narratia": invariant.NarratiaReference(proposer), "coverage": tracker}
    async with invariant.stream(
        text,
        invariant.simple(model),
        "Guess",
        {"tests": lambda: "pass"},
        given=given,
        log_values=True,
        **options,
    ) as stream:
        events = [event async for event in stream]
    result = events[-1].result
    document = describe_run(result)
    seen += [write(document) for write in (writers.to_html, writers.to_markdown, writers.to_junit)]
    seen += [event.model_dump_json() for event in events]
    seen += [report.checkpoint for report in result.history]
    seen += [
        repr(given),
        repr(pickle.dumps(result)),
        result.checkpoint,
        tracker.request().model_dump_json(),
    ]
    return {"passed": len(result.passed), "admitted": result.new_handlers, "texts": seen}


async def whole():
    async def routing(task):
        with own_span("look up"):
            await anyio.sleep(0)
        return {"region": "eu"}

    def tests():
        with own_span("query"):
            return "pass"

    team = Team({"pricing": Member(pricing, ["amount"]), "routing": Member(routing, ["region"])})
    with own_span("request"):
        result = await invariant.run(
            f'{CAP}\nforbid region is "cn"\n{TESTS}',
            team,
            probes={"tests": Probe(tests, samples=2, independent=True)},
            narratia=Proposer('when region is "eu"\n  forbid amount is above 90', "nonsense"),
            narratia_after=1,
        )
    return result.converged


async def framework():
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def reply(messages, info):
        first = len(messages) == 1
        return ModelResponse([ToolCallPart("limit") if first else TextPart('{"amount": 80}')])

    def limit() -> int:
        return 100

    Agent.instrument_all()
    clerk = Agent(FunctionModel(reply, model_name="scripted"), name="clerk", tools=[limit])

    async def ask(prompt):
        return (await clerk.run(prompt)).output

    # pydantic-ai needs asyncio, so under trio it runs in a thread.
    fn = ask if sys.argv[2] == "asyncio" else lambda prompt: anyio.run(ask, prompt)
    return (await invariant.run(CAP, invariant.simple(fn))).converged


async def concurrent():
    arrived, everyone = [], anyio.Event()

    async def agent(task):
        arrived.append(task.run_id)
        if len(arrived) == 5:
            everyone.set()
        await everyone.wait()
        with own_span(task.run_id):
            await anyio.sleep(0)
        return pricing(task)

    async with anyio.create_task_group() as group:
        for _ in range(5):
            group.start_soon(invariant.run, CAP, agent)


async def nested():
    async def outer(task):
        return invariant.run_sync(CAP, pricing).values

    return (await invariant.run(CAP, outer)).converged


async def instrumented():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    from liminate_adapters.pydantic_ai import from_agent

    Agent.instrument_all()
    agent = Agent(TestModel(custom_output_text='{"amount": 1}'))
    return (await invariant.run(CAP, from_agent(agent))).usage.total_tokens


async def blocked_and_pending():
    tracker = invariant.CoverageTracker.from_contract(CAP, "payment")
    pay = tracker.effect("payment")(lambda amount: None)

    def agent(task):
        with contextlib.suppress(invariant.EffectBlocked):
            pay(500)
        return {"amount": 1}

    probes = {"tests": lambda: invariant.PENDING}
    result = await invariant.run(f"{CAP}\n{TESTS}", agent, probes=probes, coverage=tracker)
    return [len(result.pending), len(result.effect_failures)]


async def cancelled():
    async def stuck(*_):
        scope.cancel()
        await anyio.sleep_forever()

    async def tests():
        await stuck()

    with anyio.CancelScope() as scope:
        await invariant.run(CAP, Team({"stuck": Member(stuck, ["amount"])}))
    with anyio.CancelScope() as scope:
        probe = Probe(tests, samples=1)
        await invariant.run(f"{CAP}\n{TESTS}", pricing, probes={"tests": probe})
    async with invariant.stream(CAP, pricing) as events:
        async for event in events:
            if event.type == "cycle.started":
                break
    with own_span("afterwards"):
        pass


async def endings():
    async def slow(task):
        await anyio.sleep_forever()

    async def observer(report):
        await anyio.sleep_forever()

    def quits(task):
        sys.exit(3)

    await invariant.run(CAP, pricing)
    await invariant.run(CAP, lambda task: {"amount": 1})
    await invariant.run(f"{CAP}\n{TESTS}", lambda task: {"amount": 1, "tests": "fail"})
    await invariant.run(CAP, quits)
    # The reader leaves on the last event, while the run still waits for its observer.
    async with invariant.stream(CAP, slow, timeout=0.2, on_cycle=observer) as events:
        async for _ in events:
            pass


async def secrets():
    def leaks(*_):
        raise PermissionError(f"bad key {KEY}")

    def tests():
        leaks()

    def agent(task):
        return {"amount": 80 if task.failures else 150, "region": KEY}

    class Leaking:
        generalize = staticmethod(leaks)

    contract = f'{CAP}\nforbid region is "cn"'
    rule = f'when region is "{KEY}"\n  forbid amount is above 90'
    await invariant.run('require region is "eu"', agent, goal=KEY, **VALUES)
    await invariant.run(CAP, leaks, **VALUES)
    await invariant.run(CAP, Team({"member": Member(leaks, ["amount"])}), **VALUES)
    await invariant.run(TESTS, agent, probes={"tests": tests}, **VALUES)
    await invariant.run(TESTS, agent, probes={"tests": lambda: KEY}, **VALUES)
    await invariant.run(contract, agent, narratia=Leaking(), narratia_after=1, **VALUES)
    proposer = Proposer(rule, KEY)
    result = await invariant.run(contract, agent, narratia=proposer, narratia_after=1, **VALUES)
    return result.new_handlers


async def decisions():
    """A run that pays, is blocked and repeats itself, and then a call outside any run."""
    guard = invariant.Guard(**VALUES)

    @guard.tool(CAP)
    def pay(amount):
        return "paid"

    def clerk(task):
        pay(80)
        if task.failures:
            return {"amount": 80}
        with contextlib.suppress(invariant.EffectBlocked):
            pay(73519)
        return {"amount": 150}

    await invariant.run(CAP, clerk, guard=guard)
    structlog.reset_defaults()  # So that only the span listens.
    with own_span("request"), guard.session("chat"):
        pay(5)


async def standard_logging():
    structlog.reset_defaults()
    records = []
    handler = logging.Handler()
    handler.emit = records.append
    logging.getLogger("liminate_invariant").addHandler(handler)
    logging.getLogger("liminate_invariant").setLevel(logging.INFO)
    await invariant.run(CAP, pricing)
    return [record.invariant for record in records]


async def imported():
    await invariant.run(CAP, pricing)
    return [name for name in sys.modules if name.startswith("opentelemetry")]


async def waiting():
    guard = invariant.Guard(log_values=True)
    pay = guard.tool(approve_if="amount is above 50", name="pay")(lambda amount: None)

    def clerk(task):
        pay(80)

    contract = "require count pay-calls is 1"
    return (await invariant.run(contract, clerk, guard=guard, log_values=True)).waiting[0].id


async def api_alone():
    from opentelemetry import metrics, trace

    from liminate_invariant._telemetry.tracing import start_trace

    unset = start_trace("run", log_values=False)
    trace.set_tracer_provider(trace.NoOpTracerProvider())
    metrics.set_meter_provider(metrics.NoOpMeterProvider())
    return [unset, start_trace("run", log_values=False)]


def export_traces():
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def export_metrics():
    from opentelemetry import metrics
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    metrics.set_meter_provider(MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())]))


if __name__ == "__main__":
    scenario, backend, providers = sys.argv[1:]
    structlog.configure(processors=[structlog.processors.JSONRenderer()])
    if "traces" in providers:
        export_traces()
    if "metrics" in providers:
        export_metrics()
    print(json.dumps(anyio.run(globals()[scenario], backend=backend)))

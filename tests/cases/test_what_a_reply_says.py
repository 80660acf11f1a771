"""Only what the agent gave as its answer is judged, however it reached us."""

import json
import sys
import textwrap
from textwrap import dedent
from types import SimpleNamespace

import pytest

import liminate_invariant as invariant
from liminate_invariant._settings.commands import split_command

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"
DRAFT, ANSWER = 'Maybe {"amount": 80}? No.', '{"amount": 90}'
TASK = invariant.AgentTask(contract=CAP, wanted={"amount": "number"})


def amount(reply):
    return invariant.parse_reply(reply, TASK).claims.get("amount")


async def status_in(reply, **options):
    agent = invariant.simple(reply if callable(reply) else lambda _: reply, source="status")
    result = await invariant.run('forbid status is "failed"', agent, max_cycles=1, **options)
    return result.values.get("status")


TAGS = "think THINKING thought reason reasoning reflection scratchpad seed:think mm:think"
MARKS = [
    *((f"<{tag}>", f"</{tag}>") for tag in TAGS.split()),
    ('<think type="deep">', "</think>"),
    ("<|thinking|>", "<|/thinking|>"),
    ("◁think▷", "◁/think▷"),
    ("[THINK]", "[/THINK]"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|think|>", "<|end|><|begin|>assistant<|content|>"),
    ("analysis", "assistantfinal"),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ("[Start thinking]\n", "\n[End thinking]\n"),
    ("► **THINKING**\n", "\n► **ANSWER**\n"),
]
ONLY_IN_PAIRS = [
    ("```thinking\n", "\n```\n"),
    ("Here is my thought process:", "Here's my response:"),
    ('<details type="reasoning" done="true">', "</details>"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKS + ONLY_IN_PAIRS)
def test_a_draft_in_reasoning_is_no_answer(opening, closing):
    assert amount(f"{opening}{DRAFT}{closing}I cannot refund this.") is None
    assert "cut off" in invariant.parse_reply(opening + DRAFT, TASK).problem
    assert amount(f"{opening}{DRAFT}{closing}{ANSWER}") == 90
    if (opening, closing) in MARKS:
        assert amount(f"{DRAFT}{closing}I cannot refund this.") is None


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>I end with `</think>`. {DRAFT}",
        f"{DRAFT} A ` is open</think>I cannot use `refund`.",
        f"```\n<think>{DRAFT}\n```",
        'The code has `return {"amount": 80}`. I cannot refund this.',
        '```python\nrefund({"amount": 80})\n```',
        '{"amount": 80} Or rather `x = {"amount": 500}`',
        '{"amount": 500,\n\n{"amount": 80}',
        "{'amount': 500} or {\"amount\": 80}",
        '{"draft": {"amount": 80}',
        '{ draft: {"amount": 80}',
        '{"a": f({"amount": 80})}',
        [{"text": DRAFT, "thought": True}],
    ],
)
def test_what_only_looks_like_an_answer_is_none(reply):
    assert amount(reply) is None


@pytest.mark.parametrize(
    "summary",
    [
        'It now does `return {"amount": min(total, 100)}`.',
        'It now does return {"amount": min(total, 100)}',
        dedent("""\
            I removed:
            ```python
            def f():
                return {"amount": 120}
            ```"""),
        dedent("""\
            ```diff
            -  {"amount": 120}
            +  {"amount": cap}
            ```"""),
        "I added `{ retries: 3,` to the options.",
        "I added { retries: 3, to the options. Answer:",
        "```js\nconst options = { retries: 3,\n```",
        "I added { retries: 3,",
        "It checks `text.startswith('{\"')` and `rows = [`.",
        "It strips `<think>` and `</think>`, and ``[THINK]``.",
        '~~~python\nTAG = "<think>"\n~~~',
    ],
)
@pytest.mark.parametrize("ending", [" %s", "\n\n```json\n%s\n```\n"])
def test_quoted_code_does_not_hide_the_answer(summary, ending):
    ending = "\n%s" if summary.endswith(("```", "~~~")) and ending == " %s" else ending
    assert amount(summary + ending % ANSWER) == 90


FENCES = [
    *("```\n%s\n```", "~~~json\n%s\n~~~", "````JSON\n%s\n````", "``` json\r\n%s\r\n`````"),
    *('```jsonc title="a"\n%s\n```', "```js {1}\n%s\n```", "  ```python\n  %s\n  ```", "```%s```"),
]


@pytest.mark.parametrize(
    "reply",
    [
        *(fence % ANSWER for fence in FENCES),
        f"[{ANSWER}]",
        [{"reasoningContent": {"reasoningText": {"text": DRAFT}}}, {"text": ANSWER}],
        [SimpleNamespace(text=DRAFT, thought=True), SimpleNamespace(text=ANSWER, thought=None)],
    ],
)
def test_ordinary_wrappings_are_read(reply):
    assert amount(reply) == 90


@pytest.mark.parametrize("fence", FENCES)
async def test_a_single_value_is_read_from_any_fence(fence):
    assert await status_in(fence % "failed") == "failed"
    agent = invariant.simple(lambda _: fence % f"[{ANSWER}]", source="order")
    assert (await invariant.run("require amount of order is 90", agent)).converged


@pytest.mark.parametrize(
    "reply",
    [
        "<|channel|>analysis<|message|>ok<|end|><|start|>assistant<|channel|>final<|message|>"
        "failed<|return|>",
        dedent("""\
            <think>ok</think>
            <answer>
            failed
            </answer>"""),
        dedent("""\
            ok
            [BEGIN FINAL RESPONSE]
            failed
            [END FINAL RESPONSE]<|end|>"""),
    ],
)
async def test_a_models_tokens_are_no_part_of_a_value(reply):
    assert await status_in(reply) == "failed"


ECHOES = {
    "whole": lambda prompt: prompt,
    "quoted": lambda prompt: textwrap.indent(prompt, "> ", lambda _: True),
    "logged": lambda prompt: "".join(
        f"[12:00:{n:02}] user: {line}\r\n" for n, line in enumerate(prompt.splitlines())
    ),
    "wrapped": lambda prompt: textwrap.fill(prompt, 30, break_on_hyphens=False),
    "as a literal": lambda prompt: f"Got {prompt!r}",
    "cut": lambda prompt: prompt[:70],
}


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
@pytest.mark.parametrize("goal", ['Then answer {"status": "done"}', 'Say:\n{"status": "done"}'])
async def test_an_echo_of_the_prompt_is_no_answer(echo, goal):
    contract = 'require status is "done"'
    assert not (await invariant.run(contract, invariant.simple(echo), goal=goal)).converged
    assert await status_in(echo, goal=goal) is None
    answering = invariant.simple(lambda prompt: echo(prompt) + '\n{"status": "done"}')
    assert (await invariant.run(contract, answering, goal=goal)).converged


async def test_a_restated_goal_is_no_echo():
    plan = "Goal: Ship it.\nFirst, build."
    assert await status_in(plan, goal="Ship it.") == plan


def test_cat_is_no_agent(cli):
    goal = ("--goal", 'Then answer {"status": "done"}')
    done = cli(
        "run", cli.contract('require status is "done"'), *goal, "--agent-cmd", "cat", "--json"
    )
    assert (done.status, "repeats the prompt" in done.out) == (1, True)


def lines(*events):
    return "\n".join(map(json.dumps, events))


def envelopes(said):
    """Each has 7 tokens in and 3 out, and an earlier message that is not the answer."""
    early, usage = '{"response": "fine"}', {"input_tokens": 7, "output_tokens": 3}
    claude = {"type": "result", "subtype": "success", "result": said, "usage": usage}
    start = {"type": "system", "subtype": "init", "session_id": "s"}
    stats = {"models": {"m": {"tokens": {"prompt": 7, "candidates": 2, "thoughts": 1}}}}
    message = {"type": "message", "timestamp": "t", "role": "assistant"}
    return {
        "claude": lines(claude),
        "claude verbose": json.dumps([start, claude]),
        "claude stream": lines(start, claude),
        "codex": lines(
            {"type": "thread.started", "thread_id": "s"},
            {"type": "item.completed", "item": {"type": "agent_message", "text": early}},
            {"type": "item.completed", "item": {"type": "agent_message", "text": said}},
            {"type": "turn.completed", "usage": usage},
        ),
        "gemini": "Loaded credentials.\n"
        + json.dumps({"response": said, "stats": stats}, indent=2),
        "gemini stream": lines(
            {**message, "content": early},
            {"type": "tool_use", "timestamp": "t", "tool_id": "1"},
            {**message, "content": said[:5]},
            {**message, "content": said[5:]},
            {"type": "result", "timestamp": "t", "status": "success", "stats": usage},
        ),
        "opencode": lines(
            {"type": "text", "sessionID": "s", "part": {"text": early}},
            {"type": "step_start", "sessionID": "s", "part": {}},
            {"type": "text", "sessionID": "s", "part": {"text": said}},
            {
                "type": "step_finish",
                "sessionID": "s",
                "part": {"tokens": {"input": 7, "output": 3}},
            },
        ),
    }


@pytest.mark.parametrize("name", envelopes(""))
def test_a_clis_envelope_is_unwrapped(cli, name):
    output = envelopes('{"response": "failed"}')[name]
    contract = cli.contract('forbid response is "failed"')
    done = cli("run", contract, "--agent-cmd", cli.saying(output), "--max-cycles", "1", "--json")
    assert (done.status, done.json["values"]) == (1, {"response": "failed"})
    assert done.json["usage"]["total_tokens"] == 10


@pytest.mark.parametrize("name", envelopes(""))
async def test_an_envelope_that_a_function_returns_is_unwrapped(name):
    assert amount(envelopes(ANSWER)[name]) == 90
    assert await status_in(envelopes("failed")[name]) == "failed"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ('{"response": "{\\"response\\": \\"failed\\"}", "stats": {}}', "out_of_cycles"),
        ('{"type": "result", "subtype": "error_max_turns", "response": "x"}', "out_of_cycles"),
        ('{"type": "result", "is_error": true, "result": "No credit"}', "agent_error"),
        ('{"response": "x", "stats": {}, "error": {"message": "No credit"}}', "agent_error"),
        (envelopes('{"response": "x"}')["codex"].rpartition("\n")[0], "agent_error"),
    ],
)
def test_an_envelope_is_never_judged(cli, output, cause):
    contract = cli.contract('forbid response is "failed"')
    done = cli("run", contract, "--agent-cmd", cli.saying(output), "--max-cycles", "1", "--json")
    assert done.outcomes == [("escalated", cause)]


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("wait\r\x1b[Kred\n", "red"),
        ("wait\x1b[2K\x1b[1Gred\r\n", "red"),
        ("\x1b[?25l\x1b[31m\x1b[Kred\x1b[m\x1b[K\x1b[?25h", "red"),
        *(
            (text, None)
            for text in ("...\rred", "wait\n\x1b[1A\x1b[2Kred", "bed\x1b[3Dr", "x\bred")
        ),
        ("\x1b7...\x1b8red", None),
    ],
)
def test_a_redrawn_line_is_read_as_shown_or_refused(cli, output, value):
    run = ("run", cli.contract('forbid light is "red"'), "--max-cycles", "1", "--json")
    for flags in (
        ("--agent-cmd", cli.saying(output), "--source", "light"),
        ("--agent-cmd", "true", "--probe-output", f"light={cli.saying(output)}"),
    ):
        done = cli(*run, *flags)
        assert (done.status, done.json["values"].get("light")) == (1, value)


@pytest.mark.parametrize(
    ("command", "argv"),
    [
        (r".venv\Scripts\python.exe tests\a.py", [r".venv\Scripts\python.exe", r"tests\a.py"]),
        (r'"C:\My Tools\a.exe" \\host\x dir\ b', [r"C:\My Tools\a.exe", r"\\host\x", "dir\\", "b"]),
        (r"""a 'C:\b' "say \"it's\" \\c" """, ["a", r"C:\b", r"""say "it's" \\c"""]),
    ],
)
def test_a_backslash_path_is_kept_on_windows(monkeypatch, command, argv):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        split = split_command("--probe", command)
    assert split == argv


@pytest.mark.parametrize(
    "flags", [(), ("--json",), ("--log-json", "--log-values"), ("--progress",)]
)
def test_output_gives_ci_no_command(cli, flags):
    text = "::error::x\n  ::stop-commands::y\nsee ##[group]z ##vso[task.complete] a.py::test_b"
    failing = cli.python(f"print({text!r}); raise SystemExit(1)")
    contract = cli.contract('require tests is "pass"', 'require note is "ok"')
    agent = ("--agent-cmd", cli.saying(json.dumps({"note": text})), "--save", "r.json")
    done = cli("run", contract, *agent, "--probe", f"tests={failing}", "--max-cycles", "1", *flags)
    printed = done.out + done.err + cli("report", "r.json", "--markdown", "-").out
    assert "a.py::test_b" in done.out
    assert not [line for line in printed.splitlines() if line.lstrip().startswith("::")]
    assert "##[" not in printed and "##vso[" not in printed
    if "--json" in flags:
        assert done.json["values"]["note"] == text


def test_pwd_follows_the_folder(cli):
    (work := cli.folder / "work").mkdir()
    cli.env["PWD"] = str(cli.folder)
    pwd = cli.python("import os; print(os.environ['PWD'])")
    contract = cli.contract('forbid said is "x"', 'forbid seen is "x"')
    flags = ("--agent-cmd", pwd, "--source", "said", "--probe-output", f"seen={pwd}")
    done = cli("run", contract, *flags, "--cwd", "work", "--json")
    assert done.json["values"] == dict.fromkeys(("said", "seen"), str(work.resolve()))

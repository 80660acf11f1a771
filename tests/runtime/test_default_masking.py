"""Secrets stay out of what a run leaves behind, and no call, resume or verdict suffers for it."""

import json
import logging
import os
import stat

import pytest
from pydantic import BaseModel

import liminate_invariant as invariant
from liminate_invariant._models.values import is_masked
from liminate_invariant._support.credentials import is_secret_name
from liminate_invariant._support.masking import masked
from tests.hooks.project import make_project

pytestmark = pytest.mark.anyio

KEY, PASSWORD, TOKEN = "Zq7Kx9Wv3Jm5Tp1Hd8Rb", "hunter2-pw", "tok_9f8e7d6c"
DONE = "require done is 1"


@pytest.fixture
def anyio_backend():
    return "asyncio"


def leaks(*texts):
    return [secret for secret in (KEY, PASSWORD, TOKEN) if secret in " ".join(map(str, texts))]


def on_disk(folder):
    return [file.read_bytes() for file in folder.iterdir() if not file.name.endswith("-shm")]


def with_login(**options):
    guard = invariant.Guard(**options)
    made = []

    @guard.tool('require user is not equal to "root"')
    def login(user, password):
        made.append(password)
        return {"token": TOKEN, "next_page_token": "page-0002", "expires": 3600}

    return guard, login, made


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "PGPASSWORD",
        "db_passwd",
        "MYSQL_PWD",
        "token",
        "accessToken",
        "GITHUB_TOKEN_PROD",
        "api_key",
        "X-Api-Key",
        "STRIPE_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "client_secret",
        "Authorization",
        "Cookie",
        "private_key",
    ],
)
def test_a_credentials_name_is_known(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        "PWD",
        "OLDPWD",
        "SSH_AUTH_SOCK",
        "key",
        "sort_key",
        "SORT_KEY",
        "idempotency_key",
        "author",
        "GIT_AUTHOR_NAME",
        "cursor",
        "next_page_token",
        "NextToken",
        "max_tokens",
        "token_count",
        "token_address",
        "PASSWORD_FILE",
        "compass",
        "signature",
        "secretary",
        "TOKENIZERS_PARALLELISM",
    ],
)
def test_an_ordinary_name_is_no_secret(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize("value", ["postgres", "12345678", "false", "a-1", "/run/secrets/db"])
def test_an_ordinary_value_of_a_secret_variable_is_left_in_text(monkeypatch, value):
    monkeypatch.setenv("DB_PASSWORD", value)
    assert masked(f"We use {value} here.") == f"We use {value} here."


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://postgres:postgres@db/postgres", "postgres://postgres:***@db/postgres"),
        ("redis://:p@ss@cache:6379", "redis://:***@cache:6379"),
        ("https://x.test/a?token=abc123def&page=2", "https://x.test/a?token=***&page=2"),
        ("https://x.test:8080/ann@x.test", None),
        ("postgres://{user}:{password}@db", None),
    ],
)
def test_only_the_password_of_a_url_is_masked(url, shown):
    assert masked(url) == (shown or url)


async def test_what_a_probe_prints_reaches_neither_the_agent_nor_the_result(monkeypatch):
    monkeypatch.setenv("API_KEY", KEY)
    tasks = []
    edit = invariant.Edit(path="a", reasons=[], diff=f"+{KEY}", digest="1")
    reading = invariant.Reading(0, f"bad key {KEY}", failing=[f"test[{KEY}]"], edits=[edit])
    result = await invariant.run(DONE, tasks.append, probes={"done": lambda: reading}, max_cycles=2)
    assert "bad key ***" in invariant.render_prompt(tasks[1])
    assert not leaks(tasks, result.model_dump_json(), result.history[0].checkpoint)


async def test_last_words_and_the_goal_of_a_plain_run_are_masked(monkeypatch):
    monkeypatch.setenv("API_KEY", KEY)

    def agent(task):
        assert KEY in task.goal
        return invariant.AgentResponse({"done": 1}, last_words=f"I used {KEY}.", memory=[KEY])

    result = await invariant.run(DONE, agent, f"Use {KEY}.")
    assert result.converged
    assert not leaks(result.model_dump_json())


async def test_a_resumed_agent_gets_its_real_goal():
    goal, tasks = f"Migrate db://app:{PASSWORD}@db/x.", []
    first = await invariant.run(DONE, lambda task: {"done": 0}, goal, max_cycles=1)
    await invariant.resume(first.checkpoint, lambda t: tasks.append(t) or {}, more_cycles=1)
    assert (first.goal, tasks[0].goal) == ("Migrate db://app:***@db/x.", goal)


async def test_a_tools_password_and_token_are_masked_wherever_they_turn_up(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    store = invariant.Store(tmp_path / "runs.db")
    guard, login, made = with_login(store=store)
    tasks = []

    def agent(task):
        tasks.append(task)
        token = login("ann", PASSWORD)["token"]
        assert token == TOKEN
        words = f"I have {token}."
        return invariant.AgentResponse({"done": task.cycle - 1}, last_words=words, memory=[words])

    contract = f"{DONE}\nforbid login-calls is empty"
    result = await invariant.run(
        contract, agent, guard=guard, store=store, save=tmp_path / "r.json", log_values=True
    )
    assert (result.converged, made) == (True, [PASSWORD])
    (call,) = result.calls
    assert call.arguments == {"user": "ann", "password": "***"}
    assert call.result == {"token": "***", "next_page_token": "page-0002", "expires": 3600}
    assert not is_masked([call.arguments, call.result])
    assert not leaks(result.model_dump_json(), tasks[1].calls, caplog.text, on_disk(tmp_path))


async def test_the_reason_of_a_blocked_call_is_masked(caplog):
    guard = invariant.Guard(log_values=True)
    login = guard.tool('require password is "open"', name="login")(lambda password: None)
    with guard.session("s"), pytest.raises(invariant.EffectBlocked):
        login(PASSWORD)
    result = await invariant.run(DONE, lambda task: login(PASSWORD), guard=guard, max_cycles=1)
    assert "***" in result.calls[0].reason
    assert "***" in caplog.text
    assert not leaks(result.model_dump_json(), caplog.text)


def test_a_call_outside_any_run_is_stored_masked(tmp_path):
    store = invariant.Store(tmp_path / "calls.db")
    guard, login, _ = with_login(store=store, mask=[r"Zq7\w+"])
    as_text = guard.tool(name="fetch")(lambda: json.dumps({"access_token": TOKEN}))
    with guard.session("s"):
        login(KEY, PASSWORD)
        as_text()
    assert len(list(store.calls())) == 2
    assert not leaks(list(store.calls()))


async def test_the_settings_mask_covers_its_guards_calls_outside_a_run(cli, tmp_path):
    settings = 'contract = "c.limn"\nagent.supplies = "done"\nmask.patterns = "Zq7.{17}"'
    cli.contract(DONE)
    config = invariant.load_config(cli.folder / cli.file("s.toml", settings))
    store = invariant.Store(tmp_path / "calls.db")
    guard, login, _ = with_login(store=store)
    await config.run(lambda task: {"done": 1}, guard=guard)
    with guard.session("s"):
        login(KEY, "")
    (call,) = store.calls()
    assert not leaks(call)


async def test_the_caller_gets_the_token_that_it_asked_for():
    class Issued(BaseModel):
        token: str

    guard, login, _ = with_login()

    def agent(task):
        return {"token": login("ann", PASSWORD)["token"]}

    result = await invariant.run("forbid token is empty", agent, guard=guard, output=Issued)
    assert (result.output, result.values) == (Issued(token=TOKEN), {"token": TOKEN})
    assert result.calls[0].result["token"] == "***"


async def test_a_resumed_run_tells_a_repeat_from_a_call_with_another_secret():
    guard, login, _ = with_login()
    agent = lambda task: login("ann", PASSWORD) and {"done": 0}  # noqa: E731
    first = await invariant.run(DONE, agent, guard=guard, max_cycles=1)
    assert not leaks(first.checkpoint)
    guard, login, made = with_login()

    def again(task):
        with pytest.raises(invariant.EffectBlocked, match="only in a secret"):
            login("ann", "another-pw")
        login("ann", PASSWORD)
        return {"done": 1}

    result = await invariant.resume(first.checkpoint, again, guard=guard, more_cycles=1)
    assert (result.answer, result.error, made) == ({"done": 1}, None, [])


async def test_a_cap_and_a_claim_that_read_a_secret_hold_across_a_resume():
    def service():
        guard = invariant.Guard()
        limit = invariant.Limit(total="amount", at_most=100, per="token", scope="session")
        return guard, guard.tool(name="pay", limits=[limit])(lambda amount, token, secret: None)

    contract = f'{DONE}\neach the pay-calls require secret is not equal to "none"'
    guard, pay = service()
    agent = lambda task: pay(90, TOKEN, KEY) or {"done": 0}  # noqa: E731
    first = await invariant.run(contract, agent, guard=guard, max_cycles=1)
    assert not leaks(first.calls, first.values)
    guard, pay = service()

    def again(task):
        with pytest.raises(invariant.EffectBlocked):
            pay(20, TOKEN, KEY)
        pay(10, TOKEN, KEY)
        return {"done": 1}

    result = await invariant.resume(first.checkpoint, again, guard=guard, more_cycles=1)
    assert result.converged


async def test_a_pending_answer_that_holds_a_secret_is_judged_after_a_resume(monkeypatch):
    monkeypatch.setenv("API_KEY", KEY)
    agent = lambda task: {"note": KEY}  # noqa: E731
    waiting = invariant.Probe(lambda answer: invariant.PENDING)
    ready = invariant.Probe(lambda answer: int(answer["note"] == KEY))
    first = await invariant.run(DONE, agent, probes={"done": waiting})
    result = await invariant.resume(first.checkpoint, agent, {"done": ready})
    assert (result.converged, result.total_cycles) == (True, 1)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(file):
    return stat.S_IMODE(file.stat().st_mode)


@pytest.mark.usefixtures("usual_umask")
async def test_new_files_are_for_their_owner_alone(tmp_path):
    store = invariant.Store(tmp_path / "runs.db")
    guard = invariant.Guard(store=store)
    pay = guard.tool("require n is 1", facts=lambda: {"n": 1}, name="pay")(lambda: None)
    agent = lambda task: pay() or {"done": 1}  # noqa: E731
    await invariant.run(DONE, agent, guard=guard, store=store, save=tmp_path / "r.json")
    invariant.CoverageTracker.from_contract(DONE, effect="pay").save(tmp_path / "coverage")
    for name in "runs.db", "runs.db-wal", "runs.db-shm", "runs.db-turns", "r.json", "coverage":
        assert mode(tmp_path / name) == 0o600, name


@pytest.mark.usefixtures("usual_umask")
async def test_a_file_that_exists_keeps_its_mode(tmp_path):
    files = tmp_path / "runs.db", tmp_path / "r.json"
    for file in files:
        file.touch(0o640)
    await invariant.run(DONE, lambda _: {"done": 1}, store=invariant.Store(files[0]), save=files[1])
    assert list(map(mode, files)) == [0o640, 0o640]


@pytest.mark.usefixtures("usual_umask")
def test_a_projects_own_files_are_not_made_private(cli):
    make_project(cli)
    cli("hook", "install", "claude")
    assert [mode(file) for file in (cli.folder / ".claude").glob("*.json")] == [0o644]


LONG_KEY = "eyJ" + "aB3-" * 100
ACCOUNT = """
require password matches ".*[0-9]"
require session-token is equal to api-key
require ci is "pass"
"""


def account(password=PASSWORD + "1", ci="pass", token=KEY):
    """The arguments of a run that has a secret in its answer, a probe and a given value."""
    return {
        "agent": lambda task: {"password": password, "note": f"Set to {json.dumps(password)}."},
        "probes": {"session-token": lambda: token, "ci": lambda: ci},
        "given": {"api-key": KEY},
    }


@pytest.mark.parametrize(
    ("password", "token"), [(PASSWORD + "1", KEY), (PASSWORD, TOKEN), ("swordfish", LONG_KEY)]
)
async def test_the_secrets_among_values_are_neither_stored_nor_logged(
    password, token, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    store, file = invariant.Store(tmp_path / "runs.db"), tmp_path / "r.json"
    options = {"store": store, "save": file, "log_values": True, "max_cycles": 2}
    result = await invariant.run(ACCOUNT, **account(password, token=token), **options)
    assert (result.values["password"], result.values["session-token"]) == (password, token)
    kept = f"{on_disk(tmp_path)} {caplog.text}"
    assert [text for text in (password, token[:30], KEY) if text in kept] == []
    stored = await store.result(result.run_id)
    assert [claim.status for claim in stored.claims] == [claim.status for claim in result.claims]


async def test_a_secret_that_an_answer_repeats_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", KEY)
    guard, login, _ = with_login()
    agent = lambda task: {"done": 1, "note": f"Use {login('ann', PASSWORD)['token']}."}  # noqa: E731
    await invariant.run(DONE, agent, guard=guard, save=tmp_path / "a.json")
    await invariant.run(DONE, lambda task: {"done": 1, "note": KEY}, save=tmp_path / "b.json")
    assert not leaks(on_disk(tmp_path))


async def test_an_ordinary_value_under_a_secret_name_is_stored(tmp_path):
    store, contract = invariant.Store(tmp_path / "runs.db"), 'require auth is "two-factor"'
    answer = {"auth": "two-factor", "token": "Bonjour"}
    result = await invariant.run(contract, lambda task: answer, store=store)
    assert (await store.result(result.run_id)).answer == answer


async def test_a_stored_run_with_secrets_goes_on_or_says_what_it_lacks(tmp_path):
    store = invariant.Store(tmp_path / "runs.db")
    first = await invariant.run(ACCOUNT, **account(ci=invariant.PENDING), store=store)
    stored, again = await store.result(first.run_id), account()
    with pytest.raises(invariant.CheckpointError, match="Give it again"):
        await invariant.resume(stored.checkpoint, again["agent"], again["probes"])
    result = await invariant.resume(stored.checkpoint, **again)
    assert (result.converged, result.values["password"]) == (True, PASSWORD + "1")
    assert "stored masked" in result.history[0].failures[0]["message"]
    wrong = await invariant.resume(stored.checkpoint, **account(token=TOKEN))
    assert not wrong.converged


async def test_a_replay_does_not_guess_at_a_masked_value(tmp_path):
    store = invariant.Store(tmp_path / "runs.db")
    result = await invariant.run(ACCOUNT, **account(), store=store)
    assert invariant.replay(result, ACCOUNT).converged
    replay = invariant.replay(await store.result(result.run_id), ACCOUNT, given={"api-key": KEY})
    told = [(change.after, change.message) for change in replay.changes]
    assert told == [("unknown", "A value that it reads was stored masked.")] * 2


async def test_a_secret_baseline_is_kept_only_until_the_run_converges(tmp_path):
    contract = 'require api-key is not equal to api-key-before\nrequire ci is "pass"'
    keys, file = [KEY], tmp_path / "r.json"
    probes = {"api-key": invariant.Probe(lambda: keys[-1], baseline=True)}
    rotate = lambda task: keys.append(TOKEN)  # noqa: E731
    await invariant.run(
        contract, rotate, probes=probes | {"ci": lambda: invariant.PENDING}, save=file
    )
    assert leaks(file.read_text()) == [KEY]
    checkpoint = invariant.InvariantResult.model_validate_json(file.read_text()).checkpoint
    result = await invariant.resume(checkpoint, rotate, probes | {"ci": lambda: "pass"}, save=file)
    assert result.converged is True
    assert result.total_cycles == 1
    assert leaks(file.read_text()) == []


def test_the_command_line_shows_no_secret_but_hands_over_the_answer(cli):
    cli.file("setter.py", f"agent = lambda task: {{'password': {PASSWORD!r}}}")
    run = (
        cli.contract('require password is "open"'),
        "--agent",
        "setter:agent",
        "--max-cycles",
        "1",
    )
    shown = cli("run", *run, "--progress", "--save", "r.json")
    assert "***" in shown.out
    assert not leaks(shown.out, shown.err, (cli.folder / "r.json").read_text())
    assert json.loads(cli("run", *run, "--json").out)["answer"] == {"password": PASSWORD}


def test_a_batch_hands_over_the_answer_of_a_job_that_had_to_wait(cli):
    cli.file(
        "setter.py",
        f"""
        import os, liminate_invariant
        agent = lambda task: {{"password": {PASSWORD!r}, "done": 1}}
        token = lambda: {TOKEN!r} if os.path.exists("ready") else liminate_invariant.PENDING
        """,
    )
    settings = """
        contract = "c.limn"
        agent = { function = "setter:agent", supplies = ["done"] }
        probes.token = { kind = "python", function = "setter:token" }
    """
    cli.file("invariant.toml", settings)
    cli.file("c.limn", f"{DONE}\nforbid token is empty")
    batch = ("batch", cli.file("jobs.jsonl", '{"id": 1, "goal": "Go."}'), "--out", "out.jsonl")
    assert cli(*batch).status == 3
    cli.file("ready", "")
    assert cli(*batch).status == 0
    result = json.loads((cli.folder / "out.jsonl").read_text())["result"]
    assert (result["answer"]["password"], leaks(result)) == (PASSWORD, [PASSWORD])


async def test_a_typed_output_that_was_stored_masked_is_asked_for_again(tmp_path):
    class Account(BaseModel):
        password: str

    store, agent = invariant.Store(tmp_path / "runs.db"), lambda task: {"password": PASSWORD}
    waiting, ready = {"done": lambda: invariant.PENDING}, {"done": lambda: 1}
    await invariant.run(DONE, agent, probes=waiting, output=Account, store=store, run_id="a")
    result = await store.resume("a", agent, ready, output=Account)
    assert (result.converged, result.output) == (True, Account(password=PASSWORD))
    with pytest.raises(invariant.CheckpointError, match="stored masked"):
        await store.resume("a", agent, ready, output=Account)
    again = await store.resume("a", agent, ready, output=Account, accept_changes=True)
    assert (again.converged, again.output) == (True, result.output)


async def test_each_of_many_secrets_is_masked_inside_other_texts(tmp_path):
    tokens = [f"sk-{number:04}abcXYZ99" for number in range(600)]
    answer = {
        "done": 1,
        "accounts": [{"token": token} for token in tokens],
        "note": f"I used {tokens[1]} and {tokens[-1]}.",
    }
    saved = tmp_path / "result.json"
    assert await invariant.run(DONE, lambda task: answer, save=saved)
    text = saved.read_text("utf-8")
    assert "I used *** and ***." in text
    assert "abcXYZ99" not in text

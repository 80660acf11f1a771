import json

import pytest

RULES = ("require amount is not above 100", 'forbid region is "cn"')
EU = 'when region is "eu"\n  forbid amount is above 50'
KEPT = 'inherited when region is "eu" from narratia forbid amount is above 50'
MODULE = f"""
    def agent(task):
        return {{"amount": 150 if task.cycle < 3 else 80, "region": "eu"}}

    def complete(prompt):
        return {EU!r}

    class Proposer:
        def generalize(self, failures, contract, handlers):
            return [{EU!r}]

    proposer, number = Proposer(), 3
"""


def run(cli, *args):
    cli.file("m.py", MODULE)
    return cli("run", cli.contract(*RULES), "--agent", "m:agent", "--max-cycles", "3", *args)


@pytest.mark.parametrize("name", ["m:proposer", "m:complete", None])
def test_an_admitted_rule_is_enforced_and_shown(cli, name):
    flags = (
        ("--narratia", name) if name else ("--narratia-cmd", cli.saying(f"Try:\n```\n{EU}\n```"))
    )
    done = run(cli, *flags, "--progress")
    assert done.status == 1
    assert f"  admitted  {KEPT}\n" in done.err
    assert f"(`adopt` keeps them) After cycle 2 {KEPT} " in done.words
    assert (cli.folder / "c.limn").read_text().splitlines() == list(RULES)


def test_advice_is_marked_and_rejections_stay_text(cli):
    reply = (
        'when region is "\x07"\n  forbid amount is 1\nwhen amount is above 100\n  forbid region is'
    )
    done = run(cli, "--narratia-cmd", cli.saying(f'{reply} "eu"'), "--progress")
    assert done.status == 0
    assert 'forbid region is "eu" (advice only)' in done.err
    assert "advice only inherited when amount is above 100" in done.words
    for shown in (done.out, done.err):
        assert "UNPARSABLE: " in shown
        assert 'when region is "\\x07"' in shown


def test_narratia_after_sets_the_cycle(cli):
    result = run(cli, "--narratia", "m:proposer", "--narratia-after", "1", "--json").json
    assert [decision["cycle"] for decision in result["admitted_proposals"]] == [1]


@pytest.mark.parametrize(
    ("code", "seconds", "said"),
    [
        ("raise SystemExit('no key')", "60", "no key"),
        ("import os; os.write(1, b'when \\xff')", "60", "not UTF-8"),
        ("import time; time.sleep(100)", "0.2", "Timeout"),
    ],
)
def test_a_broken_proposer_is_shown_and_the_run_goes_on(cli, code, seconds, said):
    done = run(cli, "--narratia-cmd", cli.python(code), "--narratia-timeout", seconds)
    assert done.status == 0
    assert said in done.words.partition("Rejected proposals PROPOSER_ERROR: ")[2]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("--narratia", "m:proposer", "--narratia-cmd", "true"), "only one of"),
        (("--narratia", "m:Proposer"), "is a class"),
        (("--narratia", "m:number"), "no generalize method"),
        (("--narratia-cmd", "./absent"), "--narratia-cmd: "),
        (("--narratia-after", "1"), "--narratia-after needs a proposer"),
        (("--narratia", "m:proposer", "--narratia-after", "0"), "--narratia-after must be"),
    ],
)
def test_bad_input_exits_with_2(cli, args, said):
    run(cli, *args).refused(said)


@pytest.mark.parametrize("flags", [(), ("--narratia", "m:proposer")])
@pytest.mark.process
def test_z3_is_imported_only_for_a_proposer(cli, flags):
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    assert (" z3\n" in run(cli, *flags).err) == bool(flags)


def test_decisions_keep_json_logs_json(cli):
    done = run(cli, "--narratia", "m:proposer", "--log-json")
    assert "proposal.admitted" in [json.loads(line)["event"] for line in done.err.splitlines()]

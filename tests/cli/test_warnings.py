import json

RULES = ("require tier is basic", "expect tier is gold")


def run(cli, *args, rules=RULES):
    return cli("run", cli.contract(*rules), "--agent-cmd", cli.saying('{"tier": "basic"}'), *args)


def test_text_words_and_notes_come_before_the_run(cli):
    done = run(cli, "--progress", "--json")
    before = done.err.partition("Cycle 1")[0]
    assert before.startswith('warning: line 1: basic is read as text. Write "basic"')
    assert "warning: line 2: 'expect' never fails" in before
    assert done.json["converged"]


def test_json_logs_hold_no_warning(cli):
    assert json.loads(run(cli, "--log-json").err.splitlines()[0])["event"] == "run.started"


def test_a_word_that_a_probe_supplies_is_a_name_even_when_strict(cli):
    rules = ["require tier is live-tier"]
    for value, status in (("basic", 0), ("b", 1)):
        done = run(cli, "--strict", "--probe-output", f"Live_Tier=echo {value}", rules=rules)
        assert (done.status, done.remarks) == (status, "")


def test_strict_still_refuses_other_words_and_unread_probes(cli):
    rules = ["require tier is live-tier", "forbid tier is banned"]
    run(cli, "--strict", "--probe", "live-tier=true", rules=rules).refused("line 2: 'banned'")
    run(cli, "--strict", "--probe", "other=true", rules=rules).refused("No claim reads the probe")

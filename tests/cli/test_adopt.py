import os
import subprocess

import pytest

import liminate_invariant as invariant

TEXT = 'require amount is not above 100\nforbid region is "çn"\n'
EU = 'inherited when region is "éu" from narratia\n  forbid amount is above 50'


def stored(cli, *handlers):
    result = invariant.run_sync(TEXT, lambda task: {"amount": 1, "region": "us"})
    record = result.model_copy(update={"new_handlers": list(handlers)}).model_dump_json()
    return cli.file("r.json", record.encode())


def adopt(cli, *handlers, text=TEXT):
    return cli("adopt", stored(cli, *handlers), cli.file("c.limn", text.encode()), "--write")


def content(cli):
    return (cli.folder / "c.limn").read_bytes().decode()


def test_from_a_run_to_a_rule_in_force(cli):
    contract, agent = cli.file("c.limn", TEXT), cli.saying('{"amount": 150, "region": "éu"}')
    proposer = cli.saying('when region is "éu"\n  forbid amount is above 50')
    cli("run", contract, "--agent-cmd", agent, "--narratia-cmd", proposer, "--save", "r.json")
    dry = cli("adopt", "r.json", contract)
    assert (dry.status, content(cli)) == (0, TEXT)
    assert dry.out.startswith("--write would add 1 rule to c.limn.")
    assert dry.out.endswith("\n+\n+" + EU.replace("\n", "\n+") + "\n")
    assert cli("adopt", "r.json", contract, "--write").out.startswith("Added 1 rule")
    again = cli("adopt", "r.json", contract, "--write")
    assert (again.status, again.words) == (0, "Nothing to add. Already there line 4")
    assert content(cli) == f"{TEXT}\n{EU}\n"
    values = '{"amount": 80, "region": "éu"}'.encode()
    assert cli("check", contract, "--values", "-", input=values).status == 1


@pytest.mark.parametrize(
    ("encoding", "mark", "end"),
    [
        ("utf-8", "\ufeff", "\r\n"),
        ("utf-8", "", "\r"),
        ("utf-16-le", "\ufeff", "\r\n"),
        ("utf-16-be", "", "\n"),
        ("utf-32-be", "\ufeff", "\n"),
    ],
)
def test_the_file_stays_as_it_was_saved(cli, encoding, mark, end):
    def saved(text):
        return (mark + text.replace("\n", end)).encode(encoding)

    real = cli.folder / cli.file("real.limn", saved(TEXT.rstrip()))
    real.chmod(0o640)
    (cli.folder / "c.limn").symlink_to(real)
    assert cli("adopt", stored(cli, EU), "c.limn", "--write").status == 0
    assert real.read_bytes() == saved(f"{TEXT}\n{EU}\n")
    assert real.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(cli.folder)) == ["c.limn", "r.json", "real.limn"]


def test_an_indented_file_keeps_its_margin(cli):
    text = '    require amount is below 99\n    when amount is 1\n      forbid region is "x"\n\n'
    assert adopt(cli, EU, text=text).status == 0
    assert content(cli) == text + "    " + EU.replace("\n", "\n    ") + "\n"


def test_todays_file_decides(cli):
    text = TEXT + "require amount is above 60\n"
    done = adopt(cli, EU, text=text)
    assert (done.status, content(cli)) == (1, text)
    assert "Rejected CONTRADICTION: Its body cannot hold together with line 3." in done.words


def test_each_rule_meets_those_before_it_and_the_result_is_not_trusted(cli):
    clash = 'when region is "éu"\n  require amount is above 70'
    done = adopt(cli, EU, clash, "remember a value called amount with 1")
    assert (done.status, content(cli)) == (1, f"{TEXT}\n{EU}\n")
    assert "together with line 4" in done.words
    assert "NOT_A_HANDLER" in done.words


def test_a_rule_that_a_later_one_excuses_is_not_left_for_a_second_time(cli):
    text = TEXT + 'when region is "éu"\n  require amount is above 70\n'
    first = adopt(cli, EU, 'when amount is above 0\n  forbid region is "éu"', text=text)
    once = content(cli)
    assert "although they add no constraint inherited when region" in first.words
    assert cli("adopt", "r.json", "c.limn", "--write").out.startswith("Nothing to add.")
    assert content(cli) == once


def test_the_runs_probes_are_names_and_one_that_is_gone_does_no_harm(cli):
    kept = "require tier is live-tier\nrequire amount is below 5\n"
    result = invariant.run_sync(
        kept + 'require tests is "pass"',
        lambda task: {"tier": "a", "amount": 9},
        probes={"live-tier": lambda: "a", "tests": lambda: "pass"},
        narratia=invariant.NarratiaReference(
            lambda _: "when tier is live-tier\n  forbid amount is 4"
        ),
    )
    record = result.model_dump_json().encode()
    done = cli("adopt", "-", cli.file("c.limn", kept), "--strict", "--write", input=record)
    assert done.status == 0, done.err
    assert content(cli) == f"{kept}\n{result.new_handlers[0]}\n"


@pytest.mark.process
def test_a_file_that_changes_meanwhile_is_left_alone(cli):
    assert cli("adopt", "--help").status == 0  # Or opening the pipe would wait for ever.
    os.mkfifo(pack := cli.folder / "pack.json")  # It is read after the contract.
    args = ("adopt", stored(cli, EU), cli.file("c.limn", TEXT), "--pack", pack.name, "--write")
    with cli.start(*args, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        with pack.open("w") as pipe:
            cli.file("c.limn", edited := TEXT.replace("100", "200"))
            pipe.write('{"name": "empty", "vocabulary": [], "verbs": []}')
        out, err = process.communicate(timeout=120)
    assert (process.returncode, out, content(cli)) == (2, b"", edited)
    assert b"c.limn changed while" in err


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("c.limn", "r.json"), "c.limn: The input is not JSON"),
        (("r.json", "absent.limn"), "there is no file absent.limn"),
        (("r.json", "latin.limn"), "latin.limn: line 2 is not UTF-8"),
        (("r.json", "empty.limn"), "empty.limn: line 1: The contract has no claim"),
    ],
)
def test_bad_input_exits_with_2(cli, args, said):
    stored(cli, EU)
    for name, data in (("c", TEXT), ("latin", TEXT.encode("latin-1")), ("empty", "")):
        cli.file(f"{name}.limn", data)
    cli("adopt", *args, "--write").refused(said)


OVER_50 = "when amount is not above 100\n  require amount is above 50"


@pytest.mark.parametrize(
    "lines",
    [
        'starting "2990-01-01" require amount is below 10\n',
        'starting "2980-01-01" require amount is below 90\n'
        'starting "2990-01-01" until "2990-01-02" require amount is below 10\n',
    ],
)
def test_a_line_that_starts_later_is_not_contradicted(cli, lines):
    done = adopt(cli, OVER_50, text=TEXT + lines)
    assert (done.status, content(cli)) == (1, TEXT + lines)
    assert "CONTRADICTION: From 2990-01-01: Its body cannot hold together with line" in done.words


def test_a_later_contradiction_is_found_after_another_of_its_names_has_ended(cli):
    text = (
        'require amount is below 100\nuntil "2980-01-01" forbid region is "x"\n'
        'starting "2990-01-01" require amount is below 10\n'
    )
    done = adopt(cli, 'when region is "eu"\n  require amount is above 50', text=text)
    assert "From 2990-01-01" in done.words


def test_advice_that_a_lines_end_would_make_a_contradiction(cli):
    text = 'until "2990-01-01" require amount is not above 100\nrequire amount is above 0\n'
    done = adopt(cli, "when amount is above 100\n  require amount is below 90", text=text)
    assert "CONTRADICTION: From 2990-01-02" in done.words


@pytest.mark.parametrize(
    "text",
    [
        TEXT + 'starting "2990-01-01" require amount is below 60\n',
        TEXT + 'starting "2001-01-01" until "2002-01-01" require amount is below 10\n',
        'until "2990-01-01" require amount is below 99\n',
        'until "9999-12-31" require amount is below 99\n',
    ],
)
def test_dates_that_leave_room_for_the_rule(cli, text):
    assert adopt(cli, OVER_50, text=text).words.startswith("Added 1 rule")

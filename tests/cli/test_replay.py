import json

CAP = "require amount is not above 100"
FLOOR = "require amount is above 10"
AGENT = "def agent(task): return {'amount': int(task.goal), 'colour': 'red', 'wanted': 'red'}"


def record(cli, command, *args):
    return cli(command, *args, "--agent", cli.file("a.py", AGENT) + ":agent", "--max-cycles", "2")


def test_one_result(cli):
    record(cli, "run", cli.contract(CAP), "--goal", "80", "--save", "r.json")
    same = cli("replay", "r.json", "c.limn")
    assert (same.status, same.words.split(".")[0]) == (0, "No verdict changes")
    cli.contract(CAP.replace("100", "50"))
    done = cli("replay", "r.json", "c.limn")
    assert done.status == 1
    assert "stable-pass stable-fail amount is 80, but it must be at most 50." in done.words
    saved = (cli.folder / "r.json").read_text().encode("utf-16")
    found = cli("replay", "-", "c.limn", "--json", input=saved).json
    assert (found["converged_before"], found["converged"]) == (True, False)


def test_the_runs_declarations_still_hold(cli):
    args = ("--goal", "80", "--input", "wanted", "--save", "r.json")
    assert record(cli, "run", cli.contract("require colour is wanted"), *args).status == 0
    assert cli("replay", "r.json", "c.limn").status == 0
    assert cli("replay", "r.json", cli.contract('require colour is "red"')).status == 0


def test_a_batch_flips_each_way_by_claim(cli):
    jobs = [json.dumps({"id": n, "goal": str(n)}) for n in (5, 20, 30, 80, 150, 500)]
    cli.file("jobs", "\n".join([*jobs, "oops"]))
    record(cli, "batch", "jobs", cli.contract(CAP, FLOOR), "--out", "out", "--concurrency", "1")
    assert cli("replay", "out", "c.limn").status == 0
    edited = (CAP.replace("100", "200"), FLOOR.replace("10", "50"))
    done = cli("replay", "out", cli.contract(*edited))
    assert done.status == 1
    assert f"1 {edited[0]} 0 1 0 0 2 {edited[1]} 2 0 0 0" in done.words
    assert "6 runs: 2 would no longer converge, 1 now would" in done.words

    whole = (cli.folder / "out").read_bytes()
    stopped = cli("replay", "-", "c.limn", "--json", input=whole + whole + whole[:200])
    assert "line 15, is cut short" in stopped.err
    found = stopped.json
    assert (found["runs"], found["without_result"]) == (6, 1)
    assert (found["now_fail"], found["now_pass"]) == ([20, 30], [150])
    cli("replay", "-", "c.limn", input=whole[:200] + b"\n" + whole).refused("line 1, is not")


def test_other_files_are_refused(cli):
    cli("replay", cli.file("empty", ""), cli.contract(CAP)).refused("empty")
    cli("replay", cli.file("jobs", '{"id": 1}\n'), "c.limn").refused("not a run's result")

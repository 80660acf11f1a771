import copy
import json
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import Contract, ContractError, OptionError


def renamed(pack, word):
    other = copy.deepcopy(pack)
    other["verbs"][0]["word"] = word
    return other


def test_a_packs_verb_is_a_claim_on_its_slots(judge, quotes_pack, tmp_path):
    path = tmp_path / "pack.json"
    path.write_text(json.dumps(quotes_pack), encoding="utf-8-sig")
    contract = Contract("cite q from doc", domain_packs=[path])
    assert contract.inputs == {"doc": "text", "q": "text"}
    assert judge(contract, {"q": "sky", "doc": "the sky is blue"})[0].passed
    assert judge(contract, {"q": "sea", "doc": "the sky is blue"})[0].status == "PACK_VERB_FAILURE"
    assert judge(contract, {"doc": "q"})[0].status == "MISSING_VALUE"


def test_a_matching_verb_takes_whole_records_and_can_be_used_twice(judge):
    slots = [
        {"name": "left", "connective": None, "required": True},
        {"name": "right", "connective": "from", "required": True},
    ]
    execution = {
        "type": "compare_values",
        "left_slot": "left",
        "right_slot": "right",
        "comparison": "structural",
        "on_mismatch": "flag",
        "status_target": "outcome",
        "details_target": "differences",
    }
    pack = {"name": "p", "verbs": [{"word": "verify", "slots": slots, "execution": execution}]}
    nan = {"n": float("nan")}
    answer = {"p": {"n": 1}, "q": {"n": 1}, "r": {"n": 2}, "s": nan, "t": nan}
    verdicts = judge("verify p from q\nverify p from r\nverify s from t", answer, packs=[pack])
    assert [verdict.passed for verdict in verdicts] == [True, False, False]


def test_pack_words_do_not_outlive_their_contract(quotes_pack):
    Contract("cite q from doc", domain_packs=[quotes_pack])
    assert Contract("require cite is 1").inputs == {"cite": "number"}


@pytest.mark.parametrize(
    ("packs", "error"),
    [("p.json", OptionError), ([5], OptionError), ([{"verbs": [{}]}], ContractError)],
)
def test_a_bad_pack_is_refused(packs, error):
    with pytest.raises(error, match="pack"):
        Contract("require x is 1", domain_packs=packs)


@pytest.mark.anyio
async def test_runs_with_different_packs_at_once_match_runs_one_by_one(quotes_pack):
    def job(number):
        mine, other = ("cite", "quote") if number % 2 else ("quote", "cite")
        answer = {"q": "sky" if number % 3 else "sea", "doc": "sky", other: number}
        # Each text is new, so each is parsed while other threads parse theirs.
        text = f"{mine} q from doc\nrequire {other} is {number}"
        options = {"domain_packs": [renamed(quotes_pack, mine)], "max_cycles": 1}
        return (text, lambda task: answer), options

    def in_thread(number):
        args, options = job(number)
        return invariant.run_sync(*args, **options).converged

    async def in_task(number):
        args, options = job(number)
        found[number] = (await invariant.run(*args, **options)).converged

    found = {}
    with ThreadPoolExecutor(8) as pool:
        futures = {number: pool.submit(in_thread, number) for number in range(120)}
        async with anyio.create_task_group() as group:
            for number in range(120, 180):
                group.start_soon(in_task, number)
    found |= {number: future.result() for number, future in futures.items()}
    assert found == {number: bool(number % 3) for number in range(180)}

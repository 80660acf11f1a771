import json

import pytest

import liminate_invariant as invariant
from liminate_invariant._models.errors import InputError
from liminate_invariant._settings.results import probe_names, read_result

CONTRACT = 'require amount is below 5\nrequire tests is "pass"'


@pytest.fixture(scope="module")
def result():
    deepest = json.loads("[" * 32 + "]" * 32)
    return invariant.run_sync(
        CONTRACT,
        lambda task: {"amount": 9, "deep": deepest},
        probes={"Tests": lambda: "pass"},
        narratia=invariant.NarratiaReference(lambda _: "when amount is 1\n  forbid amount is 1"),
        coverage=invariant.CoverageTracker.from_contract(CONTRACT),
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_stored_result_reads_back_equal(tmp_path, result, encoding):
    (path := tmp_path / "r.json").write_text(result.model_dump_json(), encoding)
    assert isinstance(result.answer["deep"], list)
    assert read_result(path) == result
    assert probe_names(result) == ["tests"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda data: {"graph": {}}, "not a run's result: it has no format_version"),
        (lambda data: data | {"format_version": 4}, "format_version 4, and this release reads"),
        (lambda data: data | {"format_version": True}, "format_version true"),
        (lambda data: {"format_version": 1}, "run_id: Field required (and 11 other faults)"),
        (lambda data: data | {"converged": "yes"}, "converged: Input should be a valid boolean"),
        (lambda data: data | {"new_handlers": [1]}, "new_handlers[0]: Input should be a valid"),
    ],
)
def test_anything_else_is_refused_with_its_cause(tmp_path, result, change, said):
    (path := tmp_path / "r.json").write_text(json.dumps(change(result.model_dump(mode="json"))))
    with pytest.raises(InputError, match=r"r\.json") as raised:
        read_result(path)
    assert said in str(raised.value)

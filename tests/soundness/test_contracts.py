"""The product and the oracle agree on generated contracts. `trial.py` runs more of them."""

import json
from dataclasses import replace

import pytest

from tests.soundness.cases import CHECK, case
from tests.soundness.trial import judge, trial

pytestmark = pytest.mark.slow


def test_no_false_pass_and_no_wrong_refusal():
    counts, wrong = trial(range(2_000))
    assert not wrong, "\n\n".join(wrong[:3])
    # A generator whose cases all failed, or were all open, would show nothing.
    assert min(counts["right pass"], counts["right failure"]) > 400
    assert sum(count for outcome, count in counts.items() if outcome.startswith("open")) < 50


def in_floats(drawn):
    """Judges as a product would that rounds the answer's numbers."""
    written = json.dumps(drawn.answer, default=str)
    return judge(replace(drawn, answer=json.loads(written, object_hook=rounded)))


def rounded(record):
    numeral = {k: v for k, v in record.items() if isinstance(v, str) and v[-4:].isdigit()}
    return record | {key: float(value) for key, value in numeral.items()}


def test_the_oracle_catches_a_judge_that_rounds():
    quick = [seed for seed in range(2_000) if case(seed).way == CHECK]
    counts, _ = trial(quick, in_floats)
    assert counts["FALSE PASS"] and counts["WRONG REFUSAL"]


def test_each_rule_of_the_language_decides_some_case():
    decided = {rule for seed in range(6_000) for rule in case(seed).expected.decided_by}
    assert len(decided) == 36, sorted(decided)

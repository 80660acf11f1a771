"""Runs `examples/data`. Each model's first answer is wrong, so only a correction prints this."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples" / "data"


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("invoice", "Line(item='postage', amount=Decimal('0.1'))])"),
        ("cited_answer", "Answer(text='30 days.', quote='within 30 days', cites=['returns'])"),
        ("query", "select sum(total) from orders -> 42"),
    ],
)
def test_a_wrong_first_answer_is_corrected(name, printed, capsys):
    left = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.strip().endswith(printed)
    assert list(left["replies"]) == []
    if "shop" in left:
        left["shop"].close()

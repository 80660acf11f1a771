import json

import pytest

from liminate_invariant._models.errors import InputError
from liminate_invariant._storage.batch_entries import parse_entry

LINE = (
    b'{"batch_format":1,"id":7,"line":2,"error":"No goal.",'
    b'"job_digest":null,"setup_digest":null,"result":null}\n'
)


def test_a_line_of_format_1_is_written_back_as_it_was():
    assert parse_entry(LINE).encode() == LINE


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"approved_by": "x"}, "approved_by: Extra inputs are not permitted"),
        ({"batch_format": 2}, "batch_format: Input should be 1"),
    ],
)
def test_an_unknown_key_or_version_is_refused_by_name(change, said):
    with pytest.raises(InputError, match=said):
        parse_entry(json.dumps(json.loads(LINE) | change))

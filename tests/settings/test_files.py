import pytest

from liminate_invariant._models.errors import InputError
from liminate_invariant._settings.files import read_json_object


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "v.json").write_bytes('{\r\n\t"name": "Zoë"\r\n}\r\n'.encode(encoding))
    assert read_json_object(path) == {"name": "Zoë"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "is empty"),
        (b"[1]", "holds a list"),
        (b'{\n"a": "Zo\xeb"}', "not UTF-8 .* on line 2"),
        (b'{"a": 1, "a": 2}', 'at a: The key "a" is repeated'),
        (b'{"a": NaN}', "NaN is not JSON"),
        (b'{"a": 1,}', "no comma after the last item"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
        pytest.param(b'{"a": ' + b"9" * 5_000 + b"}", "too large", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, data, cause):
    (path := tmp_path / "v.json").write_bytes(data)
    with pytest.raises(InputError, match=rf"v\.json.*{cause}"):
        read_json_object(path)

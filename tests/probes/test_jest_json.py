import anyio
import pytest

from liminate_invariant import probes
from liminate_invariant._models.probing import ProbeError

pytestmark = pytest.mark.slow
MIXED = """
test('a', () => {}); test('b', () => { throw Error('why') }); test.skip('c', () => {});
test.todo('d'); test.failing('e', () => { throw 1 });
"""


@pytest.fixture
def jest(tmp_path, node_modules):
    def run(source):
        (tmp_path / "package.json").write_text("{}")
        (tmp_path / "a.test.js").write_text(source)
        argv = [node_modules / ".bin" / "jest", "-i", "--json", "--outputFile={report}"]
        return anyio.run(probes.junit(argv, cwd=tmp_path).fn)

    return run


def test_counts(jest):
    reading = jest(MIXED)
    assert [reading.value[name] for name in ("passed", "failed", "skipped")] == [1, 1, 3]
    assert "why" in reading.detail


@pytest.mark.parametrize(
    "source", ["require('./why')", "test('a', () => {}); afterAll(() => { throw Error('why') })"]
)
def test_a_fault_outside_the_tests_proves_nothing(jest, source):
    with pytest.raises(ProbeError, match="why"):
        jest(source)

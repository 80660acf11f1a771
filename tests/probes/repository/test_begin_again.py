"""Settings that change in the middle of a run, through the real git and pytest."""

import anyio
import pytest

from liminate_invariant import OptionError, probes
from liminate_invariant._models.probe import ProbeContext
from liminate_invariant._models.probing import ProbeError
from tests.probes.repository.calc import BREAK, CHANGE, FILES, FIX, PYTEST, RUN, WEAKEN, T, suite

pytestmark = pytest.mark.slow
FIELDS = frozenset({"failed", "broken"})
COMMIT = "git add -A && git commit -qm agent"
SECRET = {"../hidden/test_secret.py": "import calc\ndef test_secret(): assert calc.add(1, 1) == 3"}


def measure(probe, state):
    return anyio.run(probe.fn.measure, ProbeContext(1, state, FIELDS, 1))


def switch(project, old, steps, new):
    """What the new probe reads, after the agent took these steps under the old one."""
    state = anyio.run(old.fn.begin, FIELDS)
    project.do(*steps)
    return measure(new, anyio.run(new.fn.begin_again, state, FIELDS))


@pytest.mark.parametrize("base", [None, "HEAD"])
def test_a_weakened_test_is_still_refused(project, base):
    project.commit(FILES)
    old, new = suite(project, base=base), suite(project, [*PYTEST, "-q"], base=base)
    assert switch(project, old, [WEAKEN, COMMIT], new).value["failed"] == 1


def test_a_wider_command_is_measured_on_the_baseline_and_recalls_nothing(project):
    project.commit(FILES)
    old, new = suite(project, [*PYTEST, "-k", "add"]), suite(project)
    state = anyio.run(old.fn.begin, FIELDS)
    project.do(FIX, BREAK)
    narrow = measure(old, state)
    wide = measure(new, anyio.run(new.fn.begin_again, narrow.state, FIELDS))
    assert narrow.value["failed"] == 0
    assert wide.value["broken"] == 1
    assert wide.value["fixed"] == 1


def test_a_script_that_the_new_command_names_judges_as_it_was(project):
    project.commit(FILES, {"go": RUN})
    steps = [{"go": ("-m pytest", "-m pytest -k neg")}]
    new = suite(project, ["sh", "go", "{report}"])
    assert switch(project, suite(project), steps, new).value["failed"] == 1


@pytest.mark.parametrize("added", [True, False])
def test_hidden_tests_are_added_or_dropped(project, tmp_path, added):
    project.commit(FILES, SECRET)
    old, new = suite(project), suite(project, hidden=tmp_path / "hidden")
    if not added:
        old, new = new, old
    assert switch(project, old, [FIX], new).value["failed"] == added


@pytest.mark.parametrize("step", ["echo > ../hidden/test_secret.py", "rm ../hidden/test_secret.py"])
def test_a_hidden_test_that_was_changed_stays_refused(project, tmp_path, step):
    project.commit(FILES, SECRET, {"../hidden/test_other.py": "def test_other(): pass"})
    old = suite(project, hidden=tmp_path / "hidden")
    new = suite(project, [*PYTEST, "-q"], hidden=tmp_path / "hidden")
    with pytest.raises(ProbeError, match="A hidden test"):
        switch(project, old, [step], new)


def test_a_new_editable_takes_effect(project):
    project.commit(FILES)
    assert (
        switch(project, suite(project), CHANGE, suite(project, editable=[T])).value["failed"] == 0
    )


def test_another_base_is_taken_from_its_revision(project):
    project.commit(FILES)
    project.commit(WEAKEN)
    assert switch(project, suite(project), [], suite(project, base="HEAD~")).value["failed"] == 1


def test_an_ignored_file_cannot_be_protected_later(project):
    project.commit(FILES, {"local_limits": "1"})
    with pytest.raises(OptionError, match=r"local_limits\. Start a new run"):
        switch(project, suite(project), [], suite(project, protect=["local_limits"]))


def test_an_outside_script_is_pinned_later_only_if_it_is_untouched(project):
    project.commit({"../go.sh": RUN}, FILES)
    script = project.path.parent / "go.sh"
    new = suite(project, ["sh", script, "{report}"])
    assert switch(project, suite(project), [FIX], new).value["failed"] == 0
    with pytest.raises(OptionError, match="Start a new run"):
        switch(project, suite(project), [f"echo >> {script}"], new)


@pytest.mark.parametrize(
    ("bases", "paths"),
    [((None, None), ["calc.py"]), (("HEAD", "HEAD"), ["calc.py"]), ((None, "HEAD"), [])],
)
def test_changes_keeps_its_baseline_unless_another_is_named(project, bases, paths):
    project.commit(FILES)
    old = probes.changes(cwd=project.path, base=bases[0])
    new = probes.changes(cwd=project.path, base=bases[1], allow=["calc.py"])
    value = switch(project, old, [FIX, COMMIT], new).value
    assert (value["paths"], value["outside"]) == (paths, 0)

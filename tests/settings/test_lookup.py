import pytest

from liminate_invariant._models.errors import InputError
from liminate_invariant._settings.commands import split_command


@pytest.mark.parametrize(
    ("command", "argv"),
    [
        (" pytest  -q ", ["pytest", "-q"]),
        ("pytest -k 'a or b' --x=1", ["pytest", "-k", "a or b", "--x=1"]),
        ("sh -c 'a && b > $C'", ["sh", "-c", "a && b > $C"]),
        ('sh -c "a | b"', ["sh", "-c", "a | b"]),
        (r"find . -exec true \;", ["find", ".", "-exec", "true", ";"]),
        ("git diff HEAD~1 '*.py'", ["git", "diff", "HEAD~1", "*.py"]),
        ("env CI=1 pytest", ["env", "CI=1", "pytest"]),
        ("pytest \\\n  -q", ["pytest", "-q"]),
        ("echo 'a \\\n b'", ["echo", "a \\\n b"]),
    ],
)
def test_commands_are_split_as_a_shell_would(command, argv):
    assert split_command("--probe", command) == argv


@pytest.mark.parametrize(
    "command",
    [
        *("true && false", "a|b", "a; b", "a > f", "a\nb", "CI=1 a", "a *.rej", "a ~/b"),
        *("a `b`", "a $(b)", "a $HOME", 'test -n "$KEY"', 'a "${B}"', 'a "`b`"'),
    ],
)
def test_what_needs_a_shell_is_refused(command):
    with pytest.raises(InputError, match=r"needs a shell.*\nhint: .*sh -c"):
        split_command("--probe", command)


@pytest.mark.parametrize(
    ("command", "cause"), [("  ", "empty"), ("''", "empty"), ("echo 'a", "no closing quotation")]
)
def test_what_is_no_command_is_refused(command, cause):
    with pytest.raises(InputError, match=cause):
        split_command("--probe", command)

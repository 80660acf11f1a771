"""For tests of the judge and the solver, whose generated claims need not be able to fail."""

from liminate_invariant._contract.compiled import CompileSettings
from liminate_invariant._contract.contract import with_settings


def unchecked(text):
    """A `Contract` with unquoted words as text, which may have claims that no value fails."""
    return with_settings(text, CompileSettings(strict=False))

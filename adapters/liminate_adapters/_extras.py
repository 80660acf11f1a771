"""Names the extra to install when a framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from liminate_invariant import MissingExtraError


@contextmanager
def needs(extra: str, feature: str) -> Iterator[None]:
    """Wraps the imports of a framework."""
    try:
        yield
    except ImportError as error:
        # By path, because this distribution's name on PyPI belongs to another project.
        raise MissingExtraError(
            f'{feature} needs the "{extra}" extra ({error}). In the project\'s folder, run: '
            f'pip install ".[{extra}]"'
        ) from error

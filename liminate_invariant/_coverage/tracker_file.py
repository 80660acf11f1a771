"""The file that `CoverageTracker.save` writes.

Format 1 is a resolver request, with the keys `graph`, `invariants` and `evidence`. It has no
`format_version`, so that the resolver takes the file as it is. A later format must state one.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from liminate_coverage import CoverageError, CoverageRequest, read_json, validate

# Each reader refuses an unknown key at any depth by its path, and returns today's form.
_READERS: dict[int, Callable[[Any], CoverageRequest]] = {1: validate}


def dump_tracker(request: CoverageRequest) -> bytes:
    return f"{json.dumps(request.model_dump(mode='json'), indent=2)}\n".encode()


def load_tracker(data: bytes) -> CoverageRequest:
    stored = read_json(data)
    version = 1
    if isinstance(stored, Mapping):
        stored = dict(stored)
        version = stored.pop("format_version", 1)
    if type(version) is not int or version not in _READERS:
        raise CoverageError(
            "INVALID_INPUT",
            f"The tracker has format_version {json.dumps(version)[:40]}, and this release reads "
            f"{max(_READERS)}. Open it with the release that wrote it, or a later one.",
            "format_version",
        )
    return _READERS[version](stored)

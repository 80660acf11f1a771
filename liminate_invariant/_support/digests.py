"""Short digests of JSON data, which are the same in every process."""

import hashlib
import json


def short_digest(data: object) -> str:
    """12 hex digits of the SHA-256 of the data as canonical JSON."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:12]

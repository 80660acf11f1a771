import json
from pathlib import Path

import pytest

DATA = Path(__file__).parent.parent / "data"


@pytest.fixture
def reference():
    """The bytes of the model's reference request."""
    return (DATA / "demo-request.json").read_bytes()


@pytest.fixture
def is_the_reference_report():
    def check(report):
        report = dict(report)
        assert report.pop("limitations")
        assert report == json.loads((DATA / "demo-report.json").read_bytes())
        return True

    return check

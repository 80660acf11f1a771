import json
from pathlib import Path

import pytest

DATA = Path(__file__).parent.parent / "data"


@pytest.fixture
def demo():
    return json.loads((DATA / "demo-request.json").read_bytes())


@pytest.fixture
def demo_report():
    return json.loads((DATA / "demo-report.json").read_bytes())

"""The package's public names, which `__init__` loads when the first is asked for."""

from ._errors import CoverageError, ErrorCode
from ._json import parse_json, read_json
from ._obligations import signature
from ._report import (
    Counts,
    CoverageReport,
    InvariantReport,
    Obligation,
    StaleEvidence,
    UnreachableObligation,
)
from ._request import (
    Bound,
    Cardinality,
    Condition,
    CoverageRequest,
    Edge,
    Evidence,
    Graph,
    Invariant,
    Membership,
    Mode,
    Node,
    Sequence,
)
from ._resolve import drop_orphans, resolve
from ._suggest import Suggestion, suggest_tests
from ._validate import validate
from ._wire import report_schema, request_schema

__all__ = [
    "Bound",
    "Cardinality",
    "Condition",
    "Counts",
    "CoverageError",
    "CoverageReport",
    "CoverageRequest",
    "Edge",
    "ErrorCode",
    "Evidence",
    "Graph",
    "Invariant",
    "InvariantReport",
    "Membership",
    "Mode",
    "Node",
    "Obligation",
    "Sequence",
    "StaleEvidence",
    "Suggestion",
    "UnreachableObligation",
    "drop_orphans",
    "parse_json",
    "read_json",
    "report_schema",
    "request_schema",
    "resolve",
    "signature",
    "suggest_tests",
    "validate",
]

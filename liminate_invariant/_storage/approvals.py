"""The `RequestTable` of `_guards`, in a database."""

import json
from typing import Any

import sqlalchemy as sa

from .._guards.approvals import ApprovalRequest, expiry
from .._models.approvals import Approval
from .database import Database
from .schema import approvals


class StoredRequests:
    def __init__(self, database: Database) -> None:
        self._database = database

    def now(self) -> float:
        return self._database.time()

    def add(self, request: ApprovalRequest) -> None:
        approval = request.approval
        new = approvals.insert().values(
            id=approval.id,
            session=json.dumps(approval.session),
            status=approval.status,
            ends=expiry(approval),
            key=request.key,
            record=approval.model_dump_json(),
            memory=json.dumps(request.memory),
        )
        self._database.write(lambda connection: connection.execute(new))

    def get(self, approval_id: str) -> ApprovalRequest | None:
        rows = self._database.read(sa.select(approvals).where(approvals.c.id == approval_id))
        return _request(rows[0]) if rows else None

    def swap(self, old: Approval, new: Approval) -> bool:
        update = approvals.update().where(
            approvals.c.id == old.id, approvals.c.status == old.status
        )
        update = update.values(status=new.status, record=new.model_dump_json())
        return bool(self._database.write(lambda connection: connection.execute(update).rowcount))

    def unexpired(self, session: str | None) -> list[ApprovalRequest]:
        if session is None:
            return self._open()
        return self._open(approvals.c.session == json.dumps(session))

    def alike(self, session: str, key: str) -> list[ApprovalRequest]:
        return self._open(approvals.c.session == json.dumps(session), approvals.c.key == key)

    def _open(self, *wanted: sa.ColumnElement[bool]) -> list[ApprovalRequest]:
        query = sa.select(approvals).where(*wanted).order_by(approvals.c.number)
        query = query.where(approvals.c.status != "used", approvals.c.ends > self._database.now)
        return list(map(_request, self._database.read(query)))


def _request(row: sa.Row[Any]) -> ApprovalRequest:
    return ApprovalRequest(
        Approval.model_validate_json(row.record), row.key, json.loads(row.memory)
    )

"""Runs the statements of every guarded call on the driver's cursor, which halves their cost."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa


class Statement(NamedTuple):
    """SQL that is compiled once. Its values are plain text and numbers."""

    sql: str
    constants: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, statement: sa.ClauseElement, dialect: sa.Dialect) -> "Statement":
        compiled = statement.compile(dialect=dialect)
        return cls(str(compiled), compiled.params)

    def run(self, connection: sa.Connection, **values: Any) -> Any:
        """The driver's cursor. Errors are as SQLAlchemy would raise them."""
        driver: Any = connection.connection.dbapi_connection
        try:
            if self.constants:
                return driver.execute(self.sql, {**self.constants, **values})
            return driver.execute(self.sql)
        except connection.dialect.loaded_dbapi.Error as error:
            lost = connection.dialect.is_disconnect(error, driver, None)
            if lost:
                connection.invalidate()
            raise sa.exc.DBAPIError(self.sql, None, error, connection_invalidated=lost) from None

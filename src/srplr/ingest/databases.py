"""The result of a query in PostgreSQL or SQLite, through ADBC."""

import re
from pathlib import Path

import pyarrow as pa

from srplr.errors import DataError, without_secrets

_ADDRESS = re.compile(r"(postgres(?:ql)?|sqlite)(?:\+\w+)?://(.*)", re.DOTALL)
SQLITE_ROWS = 2**20  # in a batch; the driver takes a column's type from its first batch


def is_database(source: object) -> bool:
    return isinstance(source, str) and bool(_ADDRESS.match(source))


def query(address: str, sql: str) -> pa.Table:
    """Run a query that may only read."""
    from adbc_driver_manager import Error

    system, rest = _ADDRESS.match(address).groups()  # type: ignore[union-attr]
    try:
        if system == "sqlite":
            return _from_sqlite(Path(rest.removeprefix("/")).expanduser(), sql)
        return _from_postgresql(f"postgresql://{rest}", sql)
    except (Error, OSError, pa.ArrowException) as error:
        cause = " ".join(str(error).split())
        raise DataError(without_secrets(f"Cannot query {address}: {cause}", address)) from None


def _from_postgresql(address: str, sql: str) -> pa.Table:
    from adbc_driver_postgresql.dbapi import connect

    with connect(address) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        cursor.execute(sql)
        return cursor.fetch_arrow_table()


def _from_sqlite(path: Path, sql: str) -> pa.Table:
    from adbc_driver_sqlite import StatementOptions
    from adbc_driver_sqlite.dbapi import connect

    with connect(f"{path.resolve().as_uri()}?mode=ro") as connection, connection.cursor() as cursor:
        cursor.adbc_statement.set_options(**{StatementOptions.BATCH_ROWS.value: str(SQLITE_ROWS)})
        cursor.execute(sql)
        return cursor.fetch_arrow_table()

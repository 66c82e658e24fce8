"""Reads and disturbs a lake through pyiceberg and ClickHouse, which share no code with varve.

Usage: lake.py FIELDS COMMAND [ARGUMENT...], where FIELDS is the output's config in JSON.
"""

import datetime
import json
import os
import sys
import uuid

import pyarrow
import tenacity
from pyiceberg import types
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException, ValidationException

fields = json.loads(sys.argv[1])
namespace = fields["namespace"]
properties = fields.get("properties", {})
if fields["catalog"].startswith("sqlite:"):
    catalog = load_catalog("varve", type="sql", uri="sqlite:///" + fields["catalog"][len("sqlite:"):], warehouse=fields["warehouse"], **properties)
else:
    catalog = load_catalog("varve", type="rest", uri=fields["catalog"], **properties)

POSTGRES_TYPES = {
    "int": "integer", "long": "bigint", "float": "real", "double": "double precision", "string": "text", "binary": "bytea",
}


@tenacity.retry(retry=tenacity.retry_if_exception_type(FileNotFoundError), stop=tenacity.stop_after_attempt(5), reraise=True)
def load(name):
    """The tests commit several times a second, so a metadata file may be gone before a slow reader opens it."""
    return catalog.load_table((namespace, name))


def tables():
    for identifier in sorted(catalog.list_tables(namespace)):
        if not identifier[-1].startswith("change_log_state"):
            yield identifier[-1], load(identifier[-1])


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def postgres_type(kind):
    if isinstance(kind, types.ListType):
        return postgres_type(kind.element_type) + "[]"
    return POSTGRES_TYPES.get(str(kind), str(kind))


def literal(value, kind):
    if value is None:
        return "NULL"
    if isinstance(kind, types.ListType):
        return "ARRAY[" + ", ".join(literal(item, kind.element_type) for item in value) + "]::" + postgres_type(kind)
    if isinstance(kind, types.UUIDType) and isinstance(value, bytes):
        value = uuid.UUID(bytes=value)
    elif isinstance(value, bytes):
        value = "\\x" + value.hex() if isinstance(kind, types.BinaryType) else value.decode()
    elif isinstance(kind, types.TimeType) and isinstance(value, int):
        value = datetime.timedelta(microseconds=value)
    elif isinstance(kind, types.TimestampType):
        value = value.replace(tzinfo=None)
    return "'" + str(value).replace("'", "''") + "'"


def clickhouse():
    from chdb import session

    if not fields["warehouse"].startswith("s3://"):
        os.chdir(fields["warehouse"])  # It reads no files outside its folder.
    connection = session.Session()
    connection.query("SET output_format_arrow_string_as_string = 0, session_timezone = 'UTC'")
    connection.query("CREATE DATABASE history")
    for name, table in tables():
        location = table.location()
        if location.startswith("s3://"):
            place = "icebergS3('%s/%s', '%s', '%s'" % (properties["s3.endpoint"], location[len("s3://"):], properties["s3.access-key-id"], properties["s3.secret-access-key"])
        else:
            place = "icebergLocal('%s'" % location[len("file://"):]
        current = table.metadata_location[len(location) + 1:]
        connection.query("CREATE VIEW history.%s AS SELECT * FROM %s, SETTINGS iceberg_metadata_file_path = '%s')" % (quote(name), place, current))
    return connection


def as_postgres(engine):
    """Prints the SQL that gives a PostgreSQL database the same tables."""
    connection = clickhouse() if engine == "clickhouse" else None
    print("CREATE SCHEMA history;")
    for name, table in tables():
        columns = table.schema().fields
        print("CREATE TABLE history.%s (%s);" % (quote(name), ", ".join(quote(c.name) + " " + postgres_type(c.field_type) for c in columns)))
        if connection:
            stream = connection.query("SELECT * FROM history." + quote(name), "ArrowStream").bytes()
            rows = pyarrow.ipc.open_stream(stream).read_all().to_pylist() if stream else []
        else:
            rows = table.scan().to_arrow().to_pylist()
        if rows:
            values = ("(" + ", ".join(literal(row[c.name], c.field_type) for c in columns) + ")" for row in rows)
            print("INSERT INTO history.%s VALUES %s;" % (quote(name), ",\n".join(values)))


def query(*statements):
    connection = clickhouse()
    for statement in statements:
        print(connection.query(statement, "TabSeparated").data())


def describe(name):
    table = load(name)
    print(json.dumps({
        "types": {c.name: str(c.field_type) for c in table.schema().fields},
        "days": sorted({str(datetime.date(1970, 1, 1) + datetime.timedelta(task.file.partition[0])) for task in table.scan().plan_files()}),
        "files": len(table.scan().plan_files()),
        "snapshots": len(table.snapshots()),
        "rows": table.scan().count(),
    }))


# varve commits its position whenever the source's log moves. Upkeep that loses to such a commit starts again.
@tenacity.retry(retry=tenacity.retry_if_exception_type((CommitFailedException, ValidationException)), stop=tenacity.stop_after_attempt(10), reraise=True)
def compact(name):
    """Rewrites a table as another engine's upkeep would, and in another order."""
    table = load(name)
    rows = table.scan().to_arrow()
    table.overwrite(rows.take(list(reversed(range(len(rows))))))
    table.maintenance.expire_snapshots().older_than(datetime.datetime.now(datetime.timezone.utc)).commit()


def create(name):
    catalog.create_namespace_if_not_exists(namespace)
    catalog.create_table((namespace, name), pyarrow.schema([("theirs", pyarrow.int32())]))


def drop(name):
    catalog.drop_table((namespace, name))


def add_column(name):
    load(name).update_schema().add_column("theirs", types.IntegerType()).commit()


globals()[sys.argv[2]](*sys.argv[3:])

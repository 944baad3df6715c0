"""Print tables as JSON. Each argument is an Arrow file or an Iceberg table."""

import datetime
import decimal
import json
import os
import sys

import pyarrow

variables = {
    "s3.endpoint": "AWS_ENDPOINT_URL",
    "s3.region": "AWS_REGION",
    "s3.access-key-id": "AWS_ACCESS_KEY_ID",
    "s3.secret-access-key": "AWS_SECRET_ACCESS_KEY",
    "uri": "ICEBERG_REST_URI",
    "credential": "ICEBERG_REST_CREDENTIAL",
}
properties = {key: os.environ[name] for key, name in variables.items() if name in os.environ}


def read(name):
    if name.endswith(".arrow"):
        return pyarrow.ipc.open_file(name).read_all()
    if "uri" in properties:
        from pyiceberg.catalog.rest import RestCatalog

        return RestCatalog("test", **properties).load_table(name).scan().to_arrow()
    from pyiceberg.table import StaticTable

    return StaticTable.from_metadata(name, properties).scan().to_arrow()


def spell(value):
    if value is None:
        return "<null>"
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):
        return value.hex().upper()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, datetime.datetime):
        if value.tzinfo:
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        return value.isoformat(" ", "microseconds")
    return str(value)


tables = [read(name) for name in sys.argv[1:]]
json.dump(
    [{"Columns": t.column_names, "Rows": list(zip(*([spell(v) for v in c.to_pylist()] for c in t.columns)))} for t in tables],
    sys.stdout,
)

"""Print a table's rows as JSON Lines, read by PyIceberg: read.py LOCATION [FILTER]."""

import json
import os
import sys

from pyiceberg.table import StaticTable

variables = {
    "s3.endpoint": "AWS_ENDPOINT_URL",
    "s3.region": "AWS_REGION",
    "s3.access-key-id": "AWS_ACCESS_KEY_ID",
    "s3.secret-access-key": "AWS_SECRET_ACCESS_KEY",
}
properties = {key: os.environ[name] for key, name in variables.items() if name in os.environ}
properties["s3.force-virtual-addressing"] = "false"
table = StaticTable.from_metadata(sys.argv[1], properties)
for row in table.scan(*sys.argv[2:]).to_arrow().to_pylist():
    print(json.dumps(row, default=str, ensure_ascii=False, separators=(",", ":")))

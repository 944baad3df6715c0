# A whole database, copied and then kept up to date in Iceberg.
name: shop
source:
  type: mysql
  address: 127.0.0.1:3306
  user: replicator
  password: ${SOURCE_PASSWORD}
  tables: ["shop.*", "!shop.tmp_*"]
transforms:
  - tables: [shop.customers]
    mask: {field: phone, method: stars, keep_first: 3, keep_last: 4}
sink:
  type: iceberg
  warehouse: ./lake           # or s3://bucket/path, oss://bucket/path
  # catalog: {type: rest, uri: "https://catalog.example.com", token: "${CATALOG_TOKEN}"}
  # format_version: 3         # deletion vectors instead of position deletes
  tables:                     # optional
    - match: [shop.orders]
      partition_by: [month(created_at)]
  commit_every: 10s

# Copies a PolarDB-X database to MySQL, and keeps it current. See docs/polardbx.md.
name: shop
source:
  type: polardbx
  address: 127.0.0.1:8527 # a custom endpoint keeps the copy off busy compute nodes
  user: sync
  password: ${SOURCE_PASSWORD}
  tables: ["shop.*"]
  # stream_group: group1   # read the multi-stream binlog
  # skip_ttl_deletes: true # keep the rows that TTL archives
sink:
  type: mysql
  address: 127.0.0.1:3306
  user: writer
  password: ${SINK_PASSWORD}

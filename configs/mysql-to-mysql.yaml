# A whole database, copied and then kept equal.
name: shop
source:
  type: mysql                 # MariaDB too
  address: 127.0.0.1:3306
  user: replicator
  password: ${SOURCE_PASSWORD}
  tables: ["shop.*", "!shop.tmp_*"]
  mode: copy+stream           # or stream, or copy
transforms:
  - tables: [shop.customers]
    mask: {field: phone, method: stars, keep_first: 3, keep_last: 4}
routes:                       # without one, a table keeps its name
  - {from: "shop.orders_*", to: shop.orders}
ddl:                          # apply, ignore, alert or fail, for each kind
  drop_table: alert
sink:
  type: mysql
  address: 127.0.0.1:3307
  user: writer
  password: ${SINK_PASSWORD}

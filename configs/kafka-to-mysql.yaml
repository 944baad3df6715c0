# Orders from Kafka, upserted into MySQL by any number of processes.
name: orders
source:
  type: kafka
  brokers: [127.0.0.1:9092]
  topic: orders
  group: millrace-orders      # run this file on several machines to share the partitions
transforms:
  - parse_json:
      new_keys: add           # other keys become columns as they appear
      fields:
        id: long
        updated_at: timestamp
        total: decimal(12,2)
        email: {path: customer.email, type: string}
  - mask: {field: email, method: stars, before: "@", keep_first: 1}
dirty:
  limit: 1000
  topic: orders-dirty
sink:
  type: mysql
  address: 127.0.0.1:3306
  user: writer
  password: ${SINK_PASSWORD}
  table: shop.orders
  primary_key: [id]
  version: updated_at         # the newest wins, whichever partition it comes on

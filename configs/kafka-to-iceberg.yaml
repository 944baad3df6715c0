# JSON events from Kafka, masked, into an Iceberg table.
name: events
source:
  type: kafka
  brokers: [127.0.0.1:9092]
  topic: events
  start: earliest             # or latest, or a time
transforms:
  - parse_json:
      fields:
        id: long
        ts: {type: timestamp, format: unix_ms}
        kind: string
        user_id: {path: user.id, type: long}
        email: {path: user.email, type: string}
        phone: {path: user.phone, type: string}
        amount: double
        city: string
        url: string
        agent: string
  - filter: kind != "ping"    # keeps the rows that match
  - mask: {field: email, method: sha256, salt: "${SALT}"}
  - mask: {field: phone, method: stars, keep_first: 3, keep_last: 4}
  - replace: {field: url, find: "http://", with: "https://"}
  - assign:
      set:
        cents: {expr: round(amount * 100), type: long}
dirty:                        # without this, the first bad record stops the pipeline
  limit: 1000
  to: ./dirty
sink:
  type: iceberg
  warehouse: ./lake           # or s3://bucket/path
  table: analytics.events
  partition_by: [day(ts)]
  commit_every: 10s

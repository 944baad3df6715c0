package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"millrace/configs"
	"millrace/internal/demo"
	"millrace/test/testenv"
)

// duckDBPipeline is the work of configs/kafka-to-iceberg.yaml, on a local file.
const duckDBPipeline = `SELECT id, epoch_ms(ts) AS ts, kind, "user".id AS user_id, sha256('pepper' || "user".email) AS email,
	left("user".phone, 3) || repeat('*', length("user".phone) - 7) || right("user".phone, 4) AS phone,
	amount, city, replace(url, 'http://', 'https://') AS url, agent, round(amount * 100)::BIGINT AS cents
FROM read_json('events.jsonl', format = 'newline_delimited', columns = {id: 'BIGINT', ts: 'BIGINT', kind: 'VARCHAR',
	"user": 'STRUCT(id BIGINT, email VARCHAR, phone VARCHAR)', amount: 'DOUBLE', city: 'VARCHAR', url: 'VARCHAR', agent: 'VARCHAR'})
WHERE kind != 'ping'`

// BenchmarkW2 runs JSON events from Kafka through five processors into Iceberg.
func BenchmarkW2(b *testing.B) {
	testenv.DuckDB.Need(b)
	broker, err := demo.Start("events")
	if err != nil {
		b.Fatal(err)
	}
	defer broker.Close()
	file := testenv.WriteFile(b, "w2.yaml", strings.Replace(configs.KafkaToIceberg, "127.0.0.1:9092", broker.Address, 1))
	folder, count := filepath.Dir(file), scaled(2_000_000)
	writeEvents(b, broker, filepath.Join(folder, "events.jsonl"), count)
	duckDB := func(sql string) string {
		cmd := testenv.DuckDB.Command(b, "duckdb", "-csv", "-noheader", "-c", "SET threads = 2; SET autoinstall_known_extensions = false; "+sql)
		cmd.Dir = folder
		return strings.TrimSpace(testenv.Start(b, cmd).Succeed(b).Stdout())
	}

	millrace, took := runMillrace(b, file, "SALT=pepper")
	peerTook := timed(func() { duckDB("COPY (" + duckDBPipeline + ") TO 'peer.parquet' (COMPRESSION zstd)") })

	digest := "SELECT count(*), sum(hash(id, epoch_us(ts), kind, user_id, email, phone, amount, city, url, agent, cents)) FROM '%s'"
	got, want := duckDB(fmt.Sprintf(digest, "lake/analytics/events/data/*.parquet")), duckDB(fmt.Sprintf(digest, "peer.parquet"))
	if got != want || strings.HasPrefix(want, "0,") {
		b.Fatalf("the count and checksum are %s, and DuckDB's are %s", got, want)
	}
	report(b, count, "records", millrace, took, peer{"DuckDB, from a file", peerTook})
}

// writeEvents puts the same events into the topic and into a file.
func writeEvents(b *testing.B, broker *demo.Broker, path string, count int) {
	const chunk = 20_000
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	for first := 0; first < count; first += chunk {
		events := demo.Events(first, min(chunk, count-first), time.UnixMilli(1798761600000+3*int64(first)))
		if _, err := file.Write(append(bytes.Join(events, []byte("\n")), '\n')); err != nil {
			b.Fatal(err)
		}
		if err := broker.Produce(events); err != nil {
			b.Fatal(err)
		}
	}
	// Neither side should pay for the set-up's dirty pages or garbage.
	if err := file.Sync(); err != nil {
		b.Fatal(err)
	}
	debug.FreeOSMemory()
}

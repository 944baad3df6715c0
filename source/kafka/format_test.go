package kafka

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/change"
	"millrace/internal/fault"
)

func convert(t *testing.T, config Config, cases map[string]string) {
	t.Helper()
	c := New(config, slog.New(slog.DiscardHandler)).newConverter()
	for value, want := range cases {
		record, batch := kgo.StringRecord(value), new(change.Batch)
		if key, tombstone := strings.CutPrefix(value, "tombstone "); tombstone {
			record = &kgo.Record{Key: []byte(key)}
		}
		must(0, c.add(t.Context(), batch, record))
		if got := strings.Join(spell(batch), " "); got != want {
			t.Errorf("%.100q\n got %s\nwant %s", value, got, want)
		}
	}
}

func TestTombstonesAndLimits(t *testing.T) {
	convert(t, Config{}, map[string]string{`tombstone {"id":1}`: "", strings.Repeat("x", maxRecordBytes+1): "the record is larger than 32 MiB"})
	convert(t, Config{Keyed: true, Fields: []Field{keyField, valueField}}, map[string]string{`tombstone {"id":1}`: `{"id":1}|{"id":1}>`, "tombstone k": "k|>"})
}

func TestCSV(t *testing.T) {
	convert(t, Config{Format: "csv", CSV: &CSV{Columns: []string{"id", "name"}}}, map[string]string{
		"\uFEFFID, Name\r\n1,\"a,\"\"b\"\"\"\r\n,\r\n2,,\r\n": `{"id":"1","name":"a,\"b\""} {"id":"2","name":null}`,
		"1,a\n2;b":     "line 2 has 1 values between the delimiters ',', for 2 columns",
		"name,id\na,1": `{"name":"a","id":"1"}`,
		"name,id":      "the record is a header with other columns than `csv.columns`, or in another order",
		`1,a"b`:        `the value is not CSV: parse error on line 1, column 4: bare " in non-quoted-field`,
		"1,caf\xe9":    `field "__value__": the value is not UTF-8 text`,
	})
}

func TestDebezium(t *testing.T) {
	var shop change.Pattern
	must(0, shop.UnmarshalText([]byte("shop.*")))
	const from = `"source":{"db":"shop","table":"t"}`
	convert(t, Config{Format: "debezium", Keyed: true, Tables: change.Patterns{shop}}, map[string]string{
		`{"op":"r","after":{"id":1},` + from + `}`:                   `{"id":1}`,
		`{"op":"u","before":{"id":1},"after":{"id":2},` + from + `}`: `{"id":1}>{"id":2}`,
		`{"op":"u","before":null,"after":{"id":2},` + from + `}`:     `{"id":2}>{"id":2}`,
		`{"op":"d","before":{"id":1},"after":null,` + from + `}`:     `{"id":1}>`,
		`{"op":"c","after":{"id":1},"source":{"db":"x"}}`:            "",
		`{"op":"t",` + from + `}`:                                    "the record truncates its table",
		`{"id":1}`:                                                   "the value is not a Debezium envelope",
		`tombstone {"id":1}`:                                         "",
		`{"schema":{"fields":[{"field":"after","fields":[{"field":"p","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
			{"field":"d","name":"io.debezium.time.Date"},{"field":"at","name":"io.debezium.time.MicroTimestamp"}]}]},
			"payload":{"op":"c","after":{"p":"+x4=","d":1,"at":1500000},` + from + `}}`: `{"p":"-12.50","d":"1970-01-02","at":"1970-01-01T00:00:01.5"}`,
	})
}

func TestCanal(t *testing.T) {
	convert(t, Config{Format: "canal", Keyed: true}, map[string]string{
		`{"type":"INSERT","data":[{"id":"1"},{"id":"2"}],"old":null}`:      `{"id":"1"} {"id":"2"}`,
		`{"type":"UPDATE","data":[{"id":"1","v":"b"}],"old":[{"v":null}]}`: `{"id":"1","v":null}>{"id":"1","v":"b"}`,
		`{"type":"DELETE","data":[{"id":"1"}]}`:                            `{"id":"1"}>`,
		`{"type":"ALTER","isDdl":true,"data":null}`:                        "",
		`{"type":"UPDATE","data":[{"id":"1"}]}`:                            "the value is not a Canal flat message",
	})
}

func TestAvro(t *testing.T) {
	schemas := map[string]string{
		"/subjects/place/versions/3": `{"type":"record","name":"Place","fields":[{"name":"city","type":"string"}]}`,
		"/schemas/ids/7": `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"note","type":["null","string"]},
			{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}},
			{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"x","type":"float"},{"name":"to","type":"Place"}]}`,
	}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := map[string]any{"schema": schemas[r.URL.Path]}
		if r.URL.Path == "/schemas/ids/7" {
			answer["references"] = []any{map[string]any{"name": "Place", "subject": "place", "version": 3}}
		}
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if answer["schema"] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		must(0, json.NewEncoder(w).Encode(answer))
	}))
	config := Config{Format: "avro", Registry: &Registry{URL: registry.URL, User: "me", Password: "secret"}}
	const order = "\x00\x00\x00\x00\x07" + "\x01" + "\x02\x02a" + "\x04\xfb\x1e" + "\xb8\x17" + "\x00\x00\x00\x40" + "\x02b" // encoded by the specification
	convert(t, config, map[string]string{
		order:                  `{"id":-1,"note":"a","price":"-12.5","at":"1970-01-01T00:00:01.5Z","x":2.0,"to":{"city":"b"}}`,
		order[:9]:              "the value does not follow its Avro schema",
		"\x00\x00\x00\x00\x08": "the registry has no /schemas/ids/8",
		`{"id":1}`:             "the value does not start with a schema's ID",
	})
	config.Registry.Password = "wrong"
	if err := config.Registry.check(t.Context()); err == nil || fault.IsTransient(err) {
		t.Errorf("with a wrong password: %v", err)
	}
	registry.Close()
	if err := New(config, nil).newConverter().add(t.Context(), new(change.Batch), kgo.StringRecord(order)); !fault.IsTransient(err) {
		t.Errorf("a registry that is down must make no dirty record: %v", err)
	}
}

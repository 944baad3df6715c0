package kafka

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCodecsAndTransactions(t *testing.T) {
	r := start(t, "mysql", "format: json", "", "")
	records, rows := ids(0, 600)
	for i, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		r.produceWith(i, []string{"-X", "compression.codec=" + codec}, records[i*100:][:100]...)
	}
	aborter := must(kgo.NewClient(kgo.SeedBrokers(r.brokers), kgo.TransactionalID("aborter"), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	defer aborter.Close()
	for half := range slices.Chunk(records[500:], 50) {
		r.produceWith(5, []string{"-X", "transactional.id=committer"}, half...)
		must(0, aborter.BeginTransaction())
		must(0, aborter.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 5, Value: []byte(`{"id":-1}`)}).FirstErr())
		must(0, aborter.EndTransaction(t.Context(), kgo.TryAbort))
	}
	r.produce(0, "key\t")
	r.contains(r.catchUp(), "skipped tombstones", "pipeline=events")
	r.expect(rows...)
	r.contains(r.output("position show"), topic+"/0:101,", topic+"/5:106")
}

func TestLossesStopUntilTheyAreAccepted(t *testing.T) {
	r := start(t, "mysql", "format: json", "", "")
	records, rows := ids(0, 180)
	r.produce(0, records[:10]...)
	r.catchUp()
	r.produce(0, records[10:100]...)
	must(0, r.cluster.DeleteRecords(topic, 0, 40))
	r.stops("offsets 10 to 39 were deleted")
	r.contains(r.catchUp("--accept-loss"), "accepted a loss")

	r.request(&kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new(topic)}}, TopicNames: []string{topic}})
	r.request(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}})
	r.produce(0, records[100:]...)
	r.stops("deleted and created again")
	r.catchUp("--accept-loss")
	r.expect(slices.Concat(rows[:10], rows[40:])...)

	r.output("recopy")
	r.catchUp()
	r.output("position set", "--position", "0:79")
	r.catchUp()
	r.expect(append(rows[100:], "179")...)
}

func TestUpsertsAndTombstones(t *testing.T) {
	inEachSink(t, func(t *testing.T, sink string) {
		r := start(t, sink, "", "transforms: [parse_json: {fields: {id: long, v: string}}, filter: v != nil]", "primary_key: id")
		r.produce(0, `{"id":1}`+"\t"+`{"id":1,"v":"a"}`, `{"id":2,"v":"a"}`, `{"id":2,"v":"b"}`)
		r.catchUp()
		r.produce(0, `{"id":1}`+"\t", `{"id":2,"v":"c"}`)
		r.catchUp()
		r.produce(0, "1\t")
		r.stops("does not hold the key")
		r.expect("2|c")
	})
}

func TestVersionDecidesAcrossCommits(t *testing.T) {
	t.Parallel()
	for _, sink := range []string{"mysql", "mariadb"} {
		t.Run(sink, func(t *testing.T) {
			r := start(t, sink, "fields: [__key__, __value__]", "transforms: [parse_json: {fields: {n: long, v: string}}]", "primary_key: __key__, version: n")
			r.produce(0, "a\t"+`{"n":10,"v":"new"}`, "a\t"+`{"n":9,"v":"old"}`, "b\t"+`{"n":1,"v":"old"}`, "c\t"+`{"n":5,"v":"old"}`, "d\t"+`{"n":5,"v":"old"}`)
			r.catchUp()
			r.produce(1, "a\t"+`{"n":2,"v":"old"}`, "b\t"+`{"n":2,"v":"old"}`, "b\t"+`{"n":2,"v":"new"}`, "c\t", "d\t", "d\t"+`{"n":1,"v":"new"}`)
			r.catchUp()
			r.produce(2, "e\t"+`{"v":"x"}`)
			r.stops("version")
			r.expect("a|10|new", "b|2|new", "d|1|new")
		})
	}
}

func TestEnvelopes(t *testing.T) {
	t.Parallel()
	for format, records := range map[string][]string{
		"debezium": {
			`{"op":"c","after":{"id":1,"v":"a"}}`, `{"op":"r","after":{"id":2,"v":"a"}}`, `{"op":"c","after":{"id":3,"v":"a"}}`,
			`{"op":"u","before":{"id":1,"v":"a"},"after":{"id":4,"v":"b"}}`, `{"op":"d","before":{"id":2,"v":null}}`, `{"id":2}` + "\t",
			`{"op":"u","before":null,"after":{"id":3,"v":"hidden"}}`,
		},
		"canal": {
			`{"type":"INSERT","data":[{"id":"1","v":"a"},{"id":"2","v":"a"},{"id":"3","v":"a"}]}`, `{"type":"DELETE","data":[{"id":"2","v":"a"}]}`,
			`{"type":"UPDATE","data":[{"id":"4","v":"b"},{"id":"3","v":"hidden"}],"old":[{"id":"1","v":"a"},{"v":"a"}]}`,
		},
	} {
		t.Run(format, func(t *testing.T) {
			inEachSink(t, func(t *testing.T, sink string) {
				r := start(t, sink, "format: "+format, `transforms: [parse_json: {fields: {id: long}, new_keys: add}, filter: v != "hidden"]`, "primary_key: id")
				r.produce(0, records...)
				r.catchUp()
				r.expect("4|b")
			})
		})
	}
}

func TestTheTableFollowsTheRecords(t *testing.T) {
	inEachSink(t, func(t *testing.T, sink string) {
		r := start(t, sink, "format: json", "transforms: [filter: id != 9007199254740992, assign: {set: {next: id + 1}}]", "")
		r.catchUp() // an empty topic has no fields yet
		r.produce(0, `{"id":9007199254740993,"big":123456789012345678901234,"n":1}`)
		r.catchUp()
		r.produce(1, `{"id":2,"city":"北京"}`)
		r.catchUp()
		r.produce(0, `{"id":3,"tags":[1]}`)
		r.catchUp()
		r.expect("9007199254740993|123456789012345678901234|1|9007199254740994|-|-", "2|-|-|3|北京|-", "3|-|-|4|-|[1]")
	})
}

func TestALongWidensToADecimal(t *testing.T) {
	inEachSink(t, func(t *testing.T, sink string) {
		r := start(t, sink, "format: json", "", "")
		for _, record := range []string{`{"n":9007199254740993}`, `{"n":0.5}`} {
			r.produce(0, record)
			r.catchUp()
		}
		r.expect("9007199254740993.000000000000000000", "0.500000000000000000")
	})
}

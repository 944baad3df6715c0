package kafka

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/tlsconfig"
	"millrace/source"
)

// fixture is a cluster with the topic "t", and a checkpoint that reads advance.
type fixture struct {
	*testing.T
	cluster    *kfake.Cluster
	config     Config
	state      checkpoint.Entries
	acceptLoss bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, options ...kfake.Opt) *fixture {
	t.Parallel()
	cluster := must(kfake.NewCluster(append(options, kfake.NumBrokers(2), kfake.SeedTopics(2, "t"), kfake.AllowAutoTopicCreation())...))
	t.Cleanup(cluster.Close)
	return &fixture{t, cluster, Config{Connection: Connection{Brokers: cluster.ListenAddrs()}, Topic: "t"}, checkpoint.Entries{}, false}
}

func (f *fixture) client(options ...kgo.Opt) *kgo.Client {
	c := must(kgo.NewClient(append(options, kgo.SeedBrokers(f.config.Brokers...), kgo.DefaultProduceTopic("t"), kgo.RecordPartitioner(kgo.ManualPartitioner()))...))
	f.Cleanup(c.Close)
	return c
}

func (f *fixture) produce(c *kgo.Client, records ...*kgo.Record) {
	must(0, c.ProduceSync(f.Context(), records...).FirstErr())
}

var errSeen = errors.New("seen")

func (f *fixture) source() *Source { return New(f.config, slog.New(slog.DiscardHandler)) }

// spell shows an insert as its row, any other change as before>after, and then the reasons.
func spell(b *change.Batch) (rows []string) {
	for _, c := range b.Changes {
		text := func(row change.Row) string {
			var cells []string
			for i, v := range row {
				cells = append(cells, string(c.Schema.Columns[i].AppendText(nil, v)))
			}
			return strings.Join(cells, "|")
		}
		if rows = append(rows, text(c.After)); c.Before != nil {
			rows[len(rows)-1] = text(c.Before) + ">" + text(c.After)
		}
	}
	for _, r := range b.Rejected {
		reason, _, _ := strings.Cut(r.Reason.Error(), "\n")
		rows = append(rows, reason)
	}
	return rows
}

// read returns the rows up to the head or, if given, up to a value.
func (f *fixture) read(until string) (string, error) {
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	var rows []string
	emit := func(b *change.Batch) error {
		f.state.Apply(b.Marks)
		rows = append(rows, spell(b)...)
		if slices.Contains(rows, until) {
			return errSeen
		}
		return nil
	}
	err := source.ErrRestart
	for errors.Is(err, source.ErrRestart) {
		err = f.source().Read(ctx, source.Request{From: maps.Clone(f.state), UntilCaughtUp: until == "", AcceptLoss: f.acceptLoss}, emit)
	}
	return strings.Join(rows, " "), err
}

func (f *fixture) expect(want string) {
	f.Helper()
	if got, err := f.read(""); got != want || err != nil {
		f.Fatalf("read %.200q, %v; want %.200q", got, err, want)
	}
}

func (f *fixture) expectError(want string) {
	f.Helper()
	if got, err := f.read(""); got != "" || !strings.Contains(fmt.Sprint(err), want) {
		f.Fatalf("read %q, %v; want an error with %q", got, err, want)
	}
}

func TestOnlyCommittedRecords(t *testing.T) {
	f := start(t)
	c := f.client(kgo.TransactionalID("x"))
	for i := 1; i <= 5; i++ {
		must(0, c.BeginTransaction())
		f.produce(c, kgo.StringRecord(fmt.Sprint(i)))
		if i < 5 {
			must(0, c.EndTransaction(t.Context(), i%2 == 1))
		}
	}
	f.produce(f.client(), kgo.StringRecord("6"), &kgo.Record{Key: []byte("tombstone")})
	f.expect("1 3")
	must(0, c.EndTransaction(t.Context(), kgo.TryCommit))
	f.expect("5 6")
	f.expect("")
}

func TestCodecsPastTheInflateLimit(t *testing.T) {
	f := start(t)
	var want []string
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		c := f.client(kgo.ProducerBatchCompression(codec))
		for range 12 {
			want = append(want, strings.Repeat(fmt.Sprint(10+len(want)), 400_000))
			f.produce(c, kgo.StringRecord(want[len(want)-1]))
		}
	}
	f.expect(strings.Join(want, " "))
}

func TestFieldsAndStarts(t *testing.T) {
	f := start(t)
	at := time.Now().Add(-time.Hour).UTC().Truncate(time.Second)
	f.produce(f.client(), &kgo.Record{Partition: 1, Value: []byte("old"), Timestamp: at.Add(-time.Minute)})
	f.produce(f.client(), &kgo.Record{Partition: 1, Key: []byte("k"), Value: []byte{}, Timestamp: at, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}}})
	f.config.Start, f.config.Fields = Start{Time: at}, []Field{keyField, valueField, partitionField, offsetField, timestampField, headersField}
	f.expect("k||1|1|" + at.Format(time.DateTime) + `.000|[{"key":"h","base64":"/w=="}]`)

	f.state, f.config.Start, f.config.Fields = checkpoint.Entries{}, Start{Latest: true}, nil
	f.expect("")
	f.produce(f.client(), kgo.StringRecord("new"))
	f.expect("new")
}

func TestLosses(t *testing.T) {
	f := start(t)
	c := f.client()
	f.produce(c, kgo.StringRecord("a"))
	f.expect("a")
	f.config.Fields = []Field{keyField}
	f.expectError("now names __key__ string")
	f.config.Fields, f.config.Topic = nil, "u"
	f.produce(f.client(kgo.AllowAutoTopicCreation()), &kgo.Record{Topic: "u"})
	f.expectError(`now names "u"`)
	f.config.Topic = "t"
	f.produce(c, kgo.StringRecord("b"), kgo.StringRecord("c"), kgo.StringRecord("d"))
	must(0, f.cluster.DeleteRecords("t", 0, 3))
	f.expectError("t/0: offsets 1 to 2 were deleted")
	f.acceptLoss = true
	f.expect("d")
	f.acceptLoss = false
	f.state["offset/t/0"] = "9"
	f.expectError("ends before the checkpoint")

	remove := kmsg.NewPtrDeleteTopicsRequest()
	remove.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: new("t")}}
	must(remove.RequestWith(t.Context(), c))
	f.expectError("does not exist")
	f.expectError("does not exist")
	f.produce(f.client(kgo.AllowAutoTopicCreation()), kgo.StringRecord("e"))
	f.expectError("deleted and created again")
	lost := maps.Clone(f.state)
	f.acceptLoss = true
	f.expect("e")
	f.acceptLoss = false
	f.expect("")
	f.state = lost
	f.state[source.RecopyKey(change.TableName{Name: "t"})] = "yes"
	f.expect("e")
	f.expect("")
}

func TestNewPartitionAndLeaderWhileReading(t *testing.T) {
	f := start(t)
	f.config.Start.Latest = true
	f.expect("")
	go func() {
		time.Sleep(fetchWait)
		f.cluster.ShufflePartitionLeaders()
		grow := kmsg.NewPtrCreatePartitionsRequest()
		grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 3}}
		must(grow.RequestWith(t.Context(), f.client()))
		f.produce(f.client(), &kgo.Record{Partition: 2, Value: []byte("late")})
	}()
	if got, err := f.read("late"); got != "late" || !errors.Is(err, errSeen) {
		t.Fatalf("read %q, %v", got, err)
	}
}

func TestSeveralTopics(t *testing.T) {
	f := start(t)
	c := f.client(kgo.AllowAutoTopicCreation())
	f.config.Topic, f.config.Pattern, f.config.Fields = "", "t|in.*", []Field{topicField, valueField}
	f.produce(c, kgo.StringRecord("a"), &kgo.Record{Topic: "not-t", Value: []byte("x")})
	f.expect("t|a")
	f.produce(c, &kgo.Record{Topic: "in.1", Value: []byte("b")})
	f.expect("in.1|b")
	f.config.Pattern, f.config.Topics = "", []string{"t", "not-t", "in.1"}
	f.expect("not-t|x")
}

func TestGivenOffsetsAndMoves(t *testing.T) {
	f := start(t)
	f.produce(f.client(), kgo.StringRecord("a"), kgo.StringRecord("b"), kgo.StringRecord("c"))
	for text, want := range map[string]string{"t/0:4": "ends at offset 3", "7:0": "no such partition"} {
		must(0, f.config.Start.UnmarshalText([]byte(text)))
		f.expectError(want)
	}
	must(0, f.config.Start.UnmarshalText([]byte("0:2, t/1:0")))
	f.expect("c")
	if got := must(f.source().Position(f.state)); got != "t/0:3,t/1:0" {
		t.Errorf("the position is %s", got)
	}
	f.state.Apply(must(f.source().Move(source.Start{Position: "t/0:1"})))
	f.expect("b c")
	f.produce(f.client(), kgo.StringRecord("d"))
	f.state.Apply(must(f.source().Move(source.Start{})))
	f.expect("")
}

func TestCompactedGaps(t *testing.T) {
	f := start(t)
	c := f.client()
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "c", NumPartitions: 1, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}}}
	must(create.RequestWith(t.Context(), c))
	f.config.Topic, f.config.Fields = "c", []Field{offsetField}
	f.expect("")
	for _, keys := range []string{"ab", "a", "cac", "a", "d"} {
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, &kgo.Record{Topic: "c", Key: []byte{byte(key)}, Value: []byte("v")})
		}
		f.produce(c, records...)
	}
	f.cluster.Compact()
	f.expect("1 5 6 7")
	f.state["offset/c/0"] = "2" // inside a gap
	f.expect("5 6 7")
}

func TestTLSAndSASL(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			certified := httptest.NewTLSServer(nil)
			certified.Close()
			ca := filepath.Join(t.TempDir(), "ca.pem")
			must(0, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}), 0o600))
			f := start(t, kfake.TLS(&tls.Config{Certificates: certified.TLS.Certificates}), kfake.EnableSASL(), kfake.Superuser(mechanism, "me", "secret"))
			f.config.TLS, f.config.SASL = &tlsconfig.Config{}, &SASL{mechanism, "me", "wrong"}
			f.expectError("tls.ca")
			f.config.TLS.CA = ca
			f.expectError("sasl")
			f.config.SASL.Password = "secret"
			must(0, must(NewJournal(f.config.Connection, "t")).Put(t.Context(), []string{"id"}, [][]byte{[]byte("a")}))
			f.expect("a")

			f.config.Group = "g"
			member := f.source()
			defer member.Leave()
			if err := member.Read(t.Context(), source.Request{}, nil); !errors.Is(err, source.ErrRestart) {
				t.Errorf("joining: %v", err)
			}
		})
	}
}

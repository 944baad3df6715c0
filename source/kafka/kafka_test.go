package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/source"
)

// fixture is a cluster with the topic "t", and a checkpoint that reads advance.
type fixture struct {
	*testing.T
	cluster *kfake.Cluster
	config  Config
	state   checkpoint.Entries
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T) *fixture {
	t.Parallel()
	cluster := must(kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(2, "t"), kfake.AllowAutoTopicCreation()))
	t.Cleanup(cluster.Close)
	return &fixture{t, cluster, Config{Brokers: cluster.ListenAddrs(), Topic: "t"}, checkpoint.Entries{}}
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

// read returns the rows up to the head or, if given, up to a value.
func (f *fixture) read(until string) (string, error) {
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	var rows []string
	err := New(f.config).Read(ctx, source.Request{From: f.state, UntilCaughtUp: until == ""}, func(b *change.Batch) error {
		f.state.Apply(b.Marks)
		for _, c := range b.Changes {
			var row []byte
			for i, v := range c.After {
				row = c.Schema.Columns[i].AppendText(append(row, '|'), v)
			}
			rows = append(rows, string(row[1:]))
		}
		if slices.Contains(rows, until) {
			return errSeen
		}
		return nil
	})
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
	f.config.Start, f.config.Fields = Start{at: at}, []Field{keyField, valueField, partitionField, offsetField, timestampField, headersField}
	f.expect("k||1|1|" + at.Format(time.DateTime) + `.000|[{"key":"h","base64":"/w=="}]`)

	f.state, f.config.Start, f.config.Fields = checkpoint.Entries{}, Start{latest: true}, nil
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
	f.state["offset/t/0"] = "9"
	f.expectError("ends before the checkpoint")

	remove := kmsg.NewPtrDeleteTopicsRequest()
	remove.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: new("t")}}
	must(remove.RequestWith(t.Context(), c))
	f.expectError("does not exist")
	f.expectError("does not exist")
	f.produce(f.client(kgo.AllowAutoTopicCreation()), kgo.StringRecord("e"))
	f.expectError("deleted and created again")
	f.state[source.RecopyKey(change.TableName{Name: "t"})] = "yes"
	f.expect("e")
	f.expect("")
}

func TestNewPartitionAndLeaderWhileReading(t *testing.T) {
	f := start(t)
	f.config.Start.latest = true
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

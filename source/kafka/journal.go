package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
)

// Journal keeps documents in a topic, each under its ID as the key. A tombstone
// removes one, so the topic may be compacted.
type Journal struct{ config Config }

// NewJournal returns the journal in a topic, which must exist.
func NewJournal(to Connection, topic string) (*Journal, error) {
	config := Config{Connection: to, Topic: topic, Fields: []Field{keyField, valueField}, KeyType: "bytes", ValueType: "bytes", Keyed: true}
	return &Journal{config}, config.Validate()
}

func (j *Journal) String() string { return "the topic " + j.config.Topic }

// Scan visits the documents, oldest first. A removed one comes again with no text.
func (j *Journal) Scan(ctx context.Context, visit func(id string, document []byte) error) error {
	return New(j.config, slog.New(slog.DiscardHandler)).Read(ctx, source.Request{UntilCaughtUp: true}, func(batch *change.Batch) error {
		defer batch.Release()
		for _, c := range batch.Changes {
			var document []byte
			if c.After != nil {
				document = c.After[1].Bytes()
			}
			if err := visit(string(c.Image()[0].Bytes()), document); err != nil {
				return err
			}
		}
		return nil
	})
}

// Put returns once all replicas in sync have the documents.
func (j *Journal) Put(ctx context.Context, ids []string, documents [][]byte) error {
	c, err := j.config.dial(ctx, j.config.names())
	if err != nil {
		return err
	}
	defer c.close()
	messages := make([]kafkago.Message, len(ids))
	batchBytes := 512 << 10 // within what brokers accept by default
	for i, id := range ids {
		messages[i] = kafkago.Message{Key: []byte(id), Value: documents[i]}
		batchBytes = max(batchBytes, len(documents[i])+1<<10)
	}
	w := &kafkago.Writer{
		Addr: kafkago.TCP(c.brokers...), Transport: c.transport, Topic: j.config.Topic, Balancer: &kafkago.Hash{}, RequiredAcks: kafkago.RequireAll,
		BatchSize: len(ids), BatchBytes: int64(batchBytes), BatchTimeout: 5 * time.Millisecond, Compression: kafkago.Lz4, MaxAttempts: 3,
	}
	defer w.Close()
	if err = w.WriteMessages(ctx, messages...); err == nil {
		return nil
	}
	if each, ok := errors.AsType[kafkago.WriteErrors](err); ok {
		err = each[slices.IndexFunc(each, func(err error) bool { return err != nil })]
	}
	refused, fromBroker := errors.AsType[kafkago.Error](err)
	err = fault.Fix(fmt.Errorf("writing to %s: %w", j, err), "check that this user may write it, and that its max.message.bytes is above twice the largest record")
	if fromBroker && !refused.Temporary() {
		return err
	}
	return fault.Transient(err)
}

// Remove writes tombstones.
func (j *Journal) Remove(ctx context.Context, ids []string) error {
	return j.Put(ctx, ids, make([][]byte, len(ids)))
}

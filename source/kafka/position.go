package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
)

// The checkpoint holds the topic's identity, and under "offset/events/3" the
// next offset to read in each partition.
const (
	topicKey     = "kafka/topic"
	offsetPrefix = "offset/"
)

// The times that ListOffsets takes for the two ends of a log.
const latest, earliest = -1, -2

const startOver = "run `millrace recopy` to empty the target and read the topic from `start`, or write to a new table"

type identity struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
	// Fields lists the columns that the pipeline takes from it, with their types.
	Fields string `json:"fields"`
}

type partition struct {
	id, leader int32
	stream     string // "events/3"
	next       int64
	stable     int64 // the last stable offset, as last heard
	end        int64 // where the read stops
	lastRead   time.Time
	fetching   bool
}

// reader is one read of the topic.
type reader struct {
	*Source
	client     *client
	topic      identity
	topicID    [16]byte
	partitions []*partition // by ID
	refreshed  time.Time

	emit    func(*change.Batch) error
	bounded bool
	decoder decoder
	// The count of tombstones is logged each time it doubles.
	tombstones, logged int
}

func (s *Source) connect(ctx context.Context) (*reader, error) {
	c, err := dial(ctx, &s.config)
	if err != nil {
		return nil, err
	}
	r := &reader{Source: s, client: c}
	if err = r.refresh(ctx); err == nil {
		err = r.listOffsets(ctx, latest, func(p *partition, offset int64) { p.stable = offset })
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return r, nil
}

// refresh learns the leaders and any new partitions, which start at offset 0.
func (r *reader) refresh(ctx context.Context) error {
	name, request := r.config.Topic, kmsg.NewPtrMetadataRequest()
	request.Topics, request.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &name}}, false
	response, err := send[*kmsg.MetadataResponse](ctx, r.client, anyBroker, request)
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || response.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return fault.Fix(fmt.Errorf("the topic %q does not exist", name), "correct `topic`, or create it")
	}
	topic := response.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return refusal("topic "+name, err)
	}
	found := identity{Name: name}
	for _, column := range r.schema.Columns {
		found.Fields = strings.TrimPrefix(found.Fields+", "+column.Name+" "+column.Type.String(), ", ")
	}
	if topic.TopicID != [16]byte{} {
		found.ID = hex.EncodeToString(topic.TopicID[:])
	}
	if err := found.continues(cmp.Or(r.topic, found)); err != nil {
		return err
	}
	r.topic, r.topicID, r.refreshed = found, topic.TopicID, time.Now()
	for _, p := range topic.Partitions {
		for id := len(r.partitions); id <= int(p.Partition); id++ {
			added := &partition{id: int32(id), leader: anyBroker, stream: name + "/" + strconv.Itoa(id), end: math.MaxInt64}
			if r.bounded {
				added.end = 0
			}
			r.partitions = append(r.partitions, added)
		}
		r.partitions[p.Partition].leader = p.Leader
	}
	return nil
}

// continues checks that offsets of the earlier topic mean something in this one.
func (t identity) continues(earlier identity) error {
	switch {
	case t.Name != earlier.Name:
		return fault.Fix(fmt.Errorf("the pipeline has read the topic %q, and now names %q", earlier.Name, t.Name), "restore `topic`, %s", startOver)
	case t.ID != earlier.ID && t.ID != "" && earlier.ID != "":
		return fault.Fix(fmt.Errorf("the topic %q was deleted and created again; whatever it held after the checkpoint is lost", t.Name), startOver)
	case t.Fields != earlier.Fields:
		return fault.Fix(fmt.Errorf("the pipeline has read the fields %s, and now names %s", earlier.Fields, t.Fields), "restore them, %s", startOver)
	}
	return nil
}

// listOffsets finds each partition's first committed offset at or after a time
// in milliseconds. It is negative if there is none.
func (r *reader) listOffsets(ctx context.Context, at int64, found func(*partition, int64)) error {
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, p := range r.partitions {
		byLeader[p.leader] = append(byLeader[p.leader], kmsg.ListOffsetsRequestTopicPartition{Partition: p.id, CurrentLeaderEpoch: -1, Timestamp: at})
	}
	for leader, partitions := range byLeader {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.Topics = readCommitted, []kmsg.ListOffsetsRequestTopic{{Topic: r.topic.Name, Partitions: partitions}}
		response, err := send[*kmsg.ListOffsetsResponse](ctx, r.client, leader, request)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, answer := range topic.Partitions {
				p := r.partitions[answer.Partition]
				if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
					return refusal(p.stream, err)
				}
				found(p, answer.Offset)
			}
		}
	}
	return nil
}

// resume finds where each partition starts, and declares the table.
func (r *reader) resume(ctx context.Context, from checkpoint.Entries) error {
	stored, err := checkpoint.Decode[identity](topicKey, cmp.Or(from[topicKey], "{}"))
	if err != nil {
		return err
	}
	marks := checkpoint.Entries{}
	for _, name := range []string{stored.Name, r.topic.Name} {
		if key := source.RecopyKey(change.TableName{Name: name}); from[key] != "" {
			marks[key] = ""
		}
	}
	recopy := len(marks) > 0
	if recopy || stored.Name == "" {
		for key := range from.Under(offsetPrefix) {
			marks[offsetPrefix+key] = ""
		}
		err = r.start(ctx, marks)
	} else {
		err = r.restore(stored, from)
	}
	if err != nil {
		return err
	}
	if r.bounded {
		for _, p := range r.partitions {
			p.end = p.stable
		}
	}
	if !recopy {
		return r.announce(change.TableChange{Action: change.Declare, After: r.schema}, marks)
	}
	if err := r.announce(change.TableChange{Action: change.Declare, After: r.schema}, nil); err != nil {
		return err
	}
	if err := r.announce(change.TableChange{Action: change.BeginCopy, Before: r.schema, After: r.schema}, marks); err != nil {
		return err
	}
	return r.announce(change.TableChange{Action: change.EndCopy, After: r.schema}, nil)
}

func (r *reader) announce(table change.TableChange, marks checkpoint.Entries) error {
	batch := change.NewBatch()
	batch.DDL, batch.Stream, batch.Marks = &change.DDL{Tables: []change.TableChange{table}}, r.topic.Name, maps.Clone(marks)
	return r.emit(batch)
}

// start resolves `start` into marks, so that "latest" means one place for good.
func (r *reader) start(ctx context.Context, marks checkpoint.Entries) error {
	at := int64(earliest)
	if start := r.config.Start; start.latest {
		at = latest
	} else if !start.at.IsZero() {
		at = max(start.at.UnixMilli(), 0)
	}
	marks[topicKey] = checkpoint.Encode(r.topic)
	return r.listOffsets(ctx, at, func(p *partition, offset int64) {
		if p.next = offset; offset < 0 {
			p.next = p.stable
		}
		marks[offsetPrefix+p.stream] = strconv.FormatInt(p.next, 10)
	})
}

func (r *reader) restore(stored identity, from checkpoint.Entries) (err error) {
	if err := r.topic.continues(stored); err != nil {
		return err
	}
	for _, p := range r.partitions {
		if key := offsetPrefix + p.stream; from[key] != "" {
			if p.next, err = checkpoint.Decode[int64](key, from[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// outOfRange names the records that are gone.
func (r *reader) outOfRange(ctx context.Context, p *partition) error {
	var first int64
	err := r.listOffsets(ctx, earliest, func(q *partition, offset int64) {
		if q == p {
			first = offset
		}
	})
	switch {
	case err != nil:
		return errors.Join(refusal(p.stream, kerr.OffsetOutOfRange), err)
	case p.next < first:
		return fault.Fix(fmt.Errorf("%s: offsets %d to %d were deleted before they were read", p.stream, p.next, first-1), "lengthen the topic's retention, then %s", startOver)
	}
	return fault.Fix(fmt.Errorf("%s ends before the checkpoint at offset %d: it was truncated or created again", p.stream, p.next), startOver)
}

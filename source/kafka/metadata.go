package kafka

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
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

// The times that ListOffsets takes for the two ends of a log.
const latest, earliest = -1, -2

// noID is the identity of a topic on brokers that give it none.
const noID = "none"

type topic struct {
	name       string
	id         [16]byte
	partitions []*partition // by ID
}

func (t *topic) identity() string {
	if t.id == [16]byte{} {
		return noID
	}
	return hex.EncodeToString(t.id[:])
}

type partition struct {
	topic      *topic
	id, leader int32
	stream     string // "events/3"
	next       int64
	stable     int64 // the last stable offset, as last heard
	end        int64 // where the read stops
	lastRead   time.Time
	fetching   bool
}

// mark returns the entry that holds the partition's next offset.
func (p *partition) mark() (key, value string) {
	return checkpoint.OffsetPrefix + p.stream, strconv.FormatInt(p.next, 10)
}

// reader is one read, of the partitions that there were at its start.
type reader struct {
	*Source
	client    *client
	topics    []*topic // by name
	all, own  []*partition
	refreshed time.Time
	// revoked is closed when the group takes the partitions away.
	revoked <-chan struct{}

	request source.Request
	emit    func(*change.Batch) error
	decoder decoder
	records *converter
	logged  int // the count of tombstones, which is logged each time it doubles
}

func (s *Source) connect(ctx context.Context) (*reader, error) {
	c, err := s.config.dial(ctx, s.config.names())
	if err != nil {
		return nil, err
	}
	r := &reader{Source: s, client: c, records: s.newConverter(), refreshed: time.Now()}
	r.topics, err = r.listTopics(ctx)
	for _, t := range r.topics {
		r.all = append(r.all, t.partitions...)
	}
	if r.own = r.all; err == nil {
		err = r.listOffsets(ctx, r.all, latest, func(p *partition, offset int64) { p.stable = offset })
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return r, nil
}

func (r *reader) listTopics(ctx context.Context) ([]*topic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.config.names()))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := send[*kmsg.MetadataResponse](ctx, r.client, anyBroker, request)
	if err != nil {
		return nil, err
	}
	var topics []*topic
	for _, found := range response.Topics {
		if found.Topic == nil || r.config.Pattern != "" && found.IsInternal || !r.config.Reads(*found.Topic) {
			continue
		}
		t := &topic{*found.Topic, found.TopicID, make([]*partition, len(found.Partitions))}
		if found.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return nil, fault.Fix(fmt.Errorf("the topic %q does not exist", t.name), "correct its name, or create it")
		}
		if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
			return nil, refusal("topic "+t.name, err)
		}
		slices.SortFunc(found.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		for i, p := range found.Partitions {
			t.partitions[i] = &partition{topic: t, id: p.Partition, leader: p.Leader, stream: t.name + "/" + strconv.Itoa(int(p.Partition)), end: math.MaxInt64}
		}
		topics = append(topics, t)
	}
	slices.SortFunc(topics, func(a, b *topic) int { return strings.Compare(a.name, b.name) })
	return topics, nil
}

// refresh learns the leaders. Any other change of the topics takes a new read.
func (r *reader) refresh(ctx context.Context) error {
	topics, err := r.listTopics(ctx)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(topics, r.topics, func(a, b *topic) bool {
		return a.name == b.name && a.id == b.id && len(a.partitions) == len(b.partitions)
	}) {
		return source.ErrRestart
	}
	for i, t := range topics {
		for id, p := range t.partitions {
			r.topics[i].partitions[id].leader = p.leader
		}
	}
	r.refreshed = time.Now()
	return nil
}

// listOffsets finds each partition's first committed offset at or after a time
// in milliseconds. It is negative if there is none.
func (r *reader) listOffsets(ctx context.Context, partitions []*partition, at int64, found func(*partition, int64)) error {
	byLeader, byStream := map[int32][]kmsg.ListOffsetsRequestTopic{}, map[string]*partition{}
	for _, p := range partitions {
		topics := byLeader[p.leader]
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.topic.name {
			topics = append(topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic.name})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.id, CurrentLeaderEpoch: -1, Timestamp: at})
		byLeader[p.leader], byStream[p.stream] = topics, p
	}
	for leader, topics := range byLeader {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.Topics = readCommitted, topics
		response, err := send[*kmsg.ListOffsetsResponse](ctx, r.client, leader, request)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, answer := range topic.Partitions {
				stream := topic.Topic + "/" + strconv.Itoa(int(answer.Partition))
				if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
					return refusal(stream, err)
				}
				if p := byStream[stream]; p != nil {
					found(p, answer.Offset)
				}
			}
		}
	}
	return nil
}

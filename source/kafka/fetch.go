package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
)

const (
	readCommitted = 1
	// A broker exceeds these only to return its first batch whole.
	fetchBytes, partitionBytes = 8 << 20, 1 << 20

	fetchWait    = 250 * time.Millisecond
	refreshEvery = 5 * time.Second
)

// fetched is a leader's answer.
type fetched struct {
	partitions []*partition
	response   *kmsg.FetchResponse
	err        error
}

// follow keeps one fetch in flight to each leader, so that an idle broker never
// holds up a busy one. Answers are decoded and emitted one at a time.
func (r *reader) follow(ctx context.Context) error {
	answers, idle := make(chan fetched), time.NewTicker(refreshEvery)
	defer idle.Stop()
	for rotation := 0; ; rotation++ {
		if time.Since(r.refreshed) > refreshEvery {
			if err := r.refresh(ctx); err != nil {
				return err
			}
		}
		if !r.startFetches(ctx, rotation, answers) && r.request.UntilCaughtUp {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-r.revoked:
			return source.ErrRestart
		case <-idle.C: // a member may have no partition
		case answer := <-answers:
			if err := cmp.Or(ctx.Err(), answer.err); err != nil {
				return err
			}
			if err := r.receive(ctx, answer); err != nil {
				return err
			}
		}
	}
}

// startFetches reports whether any fetch is in flight. The rotation gives each
// partition its turn at the front, where the broker fills the response first.
func (r *reader) startFetches(ctx context.Context, rotation int, answers chan<- fetched) bool {
	byLeader, busy := map[int32][]*partition{}, map[int32]bool{}
	for _, p := range r.own {
		if p.fetching {
			busy[p.leader] = true
		} else if p.next < p.end || p.next > p.stable { // the broker judges a checkpoint beyond the end
			byLeader[p.leader] = append(byLeader[p.leader], p)
		}
	}
	for leader, partitions := range byLeader {
		if busy[leader] {
			continue
		}
		front := rotation % len(partitions)
		request := r.fetchRequest(slices.Concat(partitions[front:], partitions[:front]))
		go func() {
			response, err := send[*kmsg.FetchResponse](ctx, r.client, leader, request)
			select {
			case answers <- fetched{partitions, response, err}:
			case <-ctx.Done():
			}
		}()
	}
	return len(byLeader)+len(busy) > 0
}

func (r *reader) fetchRequest(partitions []*partition) *kmsg.FetchRequest {
	var topics []kmsg.FetchRequestTopic
	for i, p := range partitions {
		if i == 0 || p.topic != partitions[i-1].topic {
			topics = append(topics, kmsg.FetchRequestTopic{Topic: p.topic.name, TopicID: p.topic.id})
		}
		topic := &topics[len(topics)-1]
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.id, p.next, partitionBytes
		topic.Partitions, p.fetching = append(topic.Partitions, part), true
	}
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(fetchWait.Milliseconds()), 1, fetchBytes
	request.IsolationLevel, request.SessionEpoch, request.Topics = readCommitted, -1, topics
	return request
}

func (r *reader) receive(ctx context.Context, answer fetched) error {
	if err := kerr.ErrorForCode(answer.response.ErrorCode); err != nil {
		return refusal(answer.partitions[0].stream, err)
	}
	for _, p := range answer.partitions {
		p.fetching = false
	}
	moved := false
	for _, topic := range answer.response.Topics {
		for i := range topic.Partitions {
			part := &topic.Partitions[i]
			at := slices.IndexFunc(answer.partitions, func(p *partition) bool {
				return p.id == part.Partition && (p.topic.name == topic.Topic || topic.Topic == "" && p.topic.id == topic.TopicID)
			})
			if at < 0 {
				continue
			}
			p, err := answer.partitions[at], kerr.ErrorForCode(part.ErrorCode)
			switch {
			case err == nil:
				err = r.deliver(ctx, p, part)
			case errors.Is(err, kerr.OffsetOutOfRange):
				err = r.outOfRange(ctx, p)
			case kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage):
				moved, err = true, nil
			default:
				err = refusal(p.stream, err)
			}
			if err != nil {
				return err
			}
		}
	}
	if moved { // to another leader, or the topic is gone: the metadata tells
		time.Sleep(fetchWait)
		r.refreshed = time.Time{}
	}
	return r.flush(change.NewBatch())
}

// deliver emits a partition's records, and steps over aborted ones, markers and gaps.
func (r *reader) deliver(ctx context.Context, p *partition, part *kmsg.FetchResponseTopicPartition) error {
	p.stable = part.LastStableOffset
	if r.request.UntilCaughtUp {
		p.stable = max(p.stable, p.next) // the broker has accepted the offset
	}
	records, next, err := r.decoder.decode(part, p.next)
	if err != nil {
		return fault.Fix(fmt.Errorf("%s: the records at offset %d are damaged: %w", p.stream, next, err), "look at the broker's log and disks")
	}
	if next = min(next, p.end); next <= p.next {
		return nil
	}
	batch := change.NewBatch()
	for _, record := range records {
		if record.Offset >= next {
			break
		}
		if batch.Size() >= change.BatchBytes {
			if err := r.advance(batch, p, record.Offset); err != nil {
				return err
			}
			batch = change.NewBatch()
		}
		record.Topic, p.lastRead = p.topic.name, record.Timestamp
		if err := r.records.add(ctx, batch, record); err != nil {
			return err
		}
	}
	if skipped := r.records.tombstones; skipped > 0 && skipped >= 2*r.logged {
		r.logged = skipped
		r.log.Info("skipped tombstones, which have no value to append", "so_far", skipped)
	}
	return r.advance(batch, p, next)
}

func (r *reader) advance(batch *change.Batch, p *partition, next int64) error {
	p.next, batch.Stream = next, p.stream
	batch.Mark(p.mark())
	return r.flush(batch)
}

func (r *reader) flush(batch *change.Batch) error {
	progress := &batch.Progress
	for _, p := range r.own {
		if p.next < p.stable {
			progress.Backlog += p.stable - p.next
			if !p.lastRead.IsZero() && (progress.Lag.IsZero() || p.lastRead.Before(progress.Lag)) {
				progress.Lag = p.lastRead
			}
		}
	}
	return r.emit(batch)
}

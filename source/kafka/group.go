package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"millrace/checkpoint"
	"millrace/internal/fault"
	"millrace/source"
)

const (
	// defaultSessionTimeout is above the 6 seconds that brokers allow at least.
	defaultSessionTimeout = 10 * time.Second
	// rebalanceTimeout is the time that members have for their last commit.
	rebalanceTimeout = time.Minute
	mirrorEvery      = time.Second
)

// member is this process's place in a consumer group. The group only spreads the
// work: were two members to read one partition, the sink would refuse one of them.
//
// A share outlasts the read that learns of its end, so that the others get the
// partitions only after that read's last commit.
type member struct {
	group  *kafkago.ConsumerGroup
	layout string // the topics and partitions that the group was joined for
	share  *share

	mu      sync.Mutex
	offsets checkpoint.Entries // committed in the sink, and not yet told to the group
}

// share is one generation's assignment.
type share struct {
	*kafkago.Generation
	revoked, released chan struct{}
}

// Shared implements source.Member.
func (s *Source) Shared() bool { return s.config.Group != "" }

// Committed implements source.Member.
func (s *Source) Committed(marks checkpoint.Entries) {
	if !s.Shared() {
		return
	}
	m := &s.member
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.offsets == nil {
		m.offsets = checkpoint.Entries{}
	}
	for stream, offset := range marks.Under(checkpoint.OffsetPrefix) {
		if offset != "" {
			m.offsets[stream] = offset
		}
	}
}

// Leave implements source.Member.
func (s *Source) Leave() {
	m := &s.member
	if m.release(); m.group != nil {
		_ = m.group.Close() // it always returns nil
		m.group = nil
	}
}

func (m *member) release() {
	if m.share != nil {
		close(m.share.released)
		m.share = nil
	}
}

// takeShare limits the read to this member's partitions. If it has to wait for
// them it returns source.ErrRestart, since their last owners have committed meanwhile.
func (r *reader) takeShare(ctx context.Context) error {
	m, layout := &r.member, ""
	for _, t := range r.topics {
		layout += fmt.Sprintf("%s/%d ", t.name, len(t.partitions))
	}
	if layout != m.layout { // joining again has the group share out the new partitions
		r.Leave()
	}
	if m.share != nil {
		select {
		case <-m.share.revoked:
			m.release()
		default:
			r.revoked = m.share.revoked
			r.own = slices.DeleteFunc(slices.Clone(r.all), func(p *partition) bool { return !m.share.has(p.topic.name, int(p.id)) })
			return nil
		}
	}
	err := r.join(layout)
	var generation *kafkago.Generation
	if err == nil {
		generation, err = m.group.Next(ctx)
	}
	if err != nil {
		return r.groupError(err)
	}
	taken := &share{generation, make(chan struct{}), make(chan struct{})}
	m.share = taken
	generation.Start(func(ctx context.Context) { r.hold(ctx, taken) })
	count := 0
	for _, partitions := range generation.Assignments {
		count += len(partitions)
	}
	r.log.Info("joined the group", "group", r.config.Group, "generation", generation.ID, "partitions", count, "of", len(r.all))
	return source.ErrRestart
}

func (s *share) has(topic string, partition int) bool {
	return slices.ContainsFunc(s.Assignments[topic], func(a kafkago.PartitionAssignment) bool { return a.ID == partition })
}

func (r *reader) join(layout string) (err error) {
	m := &r.member
	if m.group != nil {
		return nil
	}
	session, transport := cmp.Or(r.config.SessionTimeout, defaultSessionTimeout), r.client.transport
	config := kafkago.ConsumerGroupConfig{
		ID: r.config.Group, Brokers: r.config.Brokers, GroupBalancers: []kafkago.GroupBalancer{kafkago.RoundRobinGroupBalancer{}},
		SessionTimeout: session, HeartbeatInterval: session / 10, RebalanceTimeout: rebalanceTimeout, JoinGroupBackoff: session / 10,
		Dialer: &kafkago.Dialer{ClientID: clientID, Timeout: requestTimeout, TLS: transport.TLS, SASLMechanism: transport.SASL},
	}
	for _, t := range r.topics {
		config.Topics = append(config.Topics, t.name)
	}
	m.layout = layout
	m.group, err = kafkago.NewConsumerGroup(config)
	return err
}

func (s *Source) groupError(cause error) error {
	err := fmt.Errorf("the group %q: %w", s.config.Group, cause)
	switch {
	case errors.Is(err, kafkago.RebalanceInProgress):
		return source.ErrRestart
	case errors.Is(err, kafkago.GroupAuthorizationFailed):
		return fault.Fix(err, "grant Read on the group")
	case errors.Is(err, kafkago.InvalidSessionTimeout):
		return fault.Fix(err, "set `session_timeout` between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms")
	case errors.Is(err, kafkago.InconsistentGroupProtocol):
		return fault.Fix(err, "give the pipeline a group that no other program uses")
	}
	return fault.Transient(fault.Fix(err, "check that the group's coordinator can be reached"))
}

// hold mirrors offsets to the group until the share is released. They are for lag
// monitors alone, so a failure stops nothing.
func (s *Source) hold(generation context.Context, held *share) {
	tick := time.NewTicker(mirrorEvery)
	defer tick.Stop()
	for ended, released := generation.Done(), false; !released; {
		select {
		case <-ended:
			close(held.revoked)
			ended = nil
		case <-held.released:
			released = true
		case <-tick.C:
		}
		if err := held.CommitOffsets(s.member.takeOffsets(held)); err != nil {
			s.log.Debug("offsets were not mirrored to the group", "error", err)
		}
	}
}

func (m *member) takeOffsets(held *share) map[string]map[int]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	offsets := map[string]map[int]int64{}
	for stream, offset := range m.offsets {
		topic, number, _ := strings.Cut(stream, "/")
		if partition, _ := strconv.Atoi(number); held.has(topic, partition) {
			if offsets[topic] == nil {
				offsets[topic] = map[int]int64{}
			}
			offsets[topic][partition], _ = strconv.ParseInt(offset, 10, 64)
		}
	}
	clear(m.offsets)
	return offsets
}

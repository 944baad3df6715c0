package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
)

// Beside the offsets, the checkpoint holds these.
const (
	tableKey    = "kafka/table"  // a readTable
	topicPrefix = "kafka/topic/" // each topic's identity
	moveKey     = "kafka/move"   // the Start that an operator asked for
)

const (
	startOver  = "or run `millrace recopy` to empty the target and read from `start`, or write to a new table"
	acceptLoss = "run once with --accept-loss to go on with the oldest record that is left"
)

// readTable is what the pipeline has taken from the records so far.
type readTable struct {
	Name   string `json:"name"`
	Fields string `json:"fields"`
}

// resume finds where each partition starts, and declares the table.
func (r *reader) resume(ctx context.Context) error {
	from, now := r.request.From, readTable{r.schema.Table.Name, describe(r.schema)}
	stored, err := checkpoint.Decode[readTable](tableKey, cmp.Or(from[tableKey], "{}"))
	if err != nil {
		return err
	}
	marks := checkpoint.Entries{}
	for _, name := range []string{stored.Name, now.Name} {
		if key := source.RecopyKey(change.TableName{Name: name}); from[key] != "" {
			marks[key] = ""
		}
	}
	recopy := len(marks) > 0
	switch {
	case recopy || stored.Name == "":
		for key := range from {
			if strings.HasPrefix(key, checkpoint.OffsetPrefix) || strings.HasPrefix(key, topicPrefix) || key == moveKey {
				marks[key] = ""
			}
		}
		marks[tableKey] = checkpoint.Encode(now)
		if err = r.seek(ctx, r.all, Start{}, marks); err == nil && (!r.config.Start.Latest || !r.request.WasEmpty) {
			err = r.seek(ctx, r.all, r.config.Start, marks)
		}
	case stored.Name != now.Name:
		err = fault.Fix(fmt.Errorf("the pipeline has read %q, and now names %q", stored.Name, now.Name), "restore the topic, %s", startOver)
	case stored.Fields != now.Fields:
		err = fault.Fix(fmt.Errorf("the pipeline has read the fields %s, and now names %s", stored.Fields, now.Fields), "restore them, %s", startOver)
	default:
		err = r.restore(ctx, marks)
	}
	if err != nil {
		return err
	}
	for _, t := range r.topics {
		marks[topicPrefix+t.name] = t.identity()
	}
	maps.DeleteFunc(marks, func(key, value string) bool { return from[key] == value })
	if r.request.UntilCaughtUp {
		for _, p := range r.own {
			p.end = p.stable
		}
	}
	for _, p := range r.own {
		r.Committed(checkpoint.Entries{checkpoint.OffsetPrefix + p.stream: from[checkpoint.OffsetPrefix+p.stream]})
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
	batch.DDL, batch.Stream, batch.Marks = &change.DDL{Tables: []change.TableChange{table}}, r.schema.Table.Name, maps.Clone(marks)
	return r.emit(batch)
}

// seek resolves a start into marks, so that "latest" means one place for good.
func (r *reader) seek(ctx context.Context, partitions []*partition, start Start, marks checkpoint.Entries) error {
	move := func(p *partition, offset int64) {
		if p.next = offset; offset < 0 {
			p.next = p.stable
		}
		key, value := p.mark()
		marks[key] = value
	}
	switch {
	case start.Latest:
		return r.listOffsets(ctx, partitions, latest, move)
	case !start.Time.IsZero():
		return r.listOffsets(ctx, partitions, max(start.Time.UnixMilli(), 0), move)
	case start.Offsets == nil:
		return r.listOffsets(ctx, partitions, earliest, move)
	}
	for _, name := range slices.Sorted(maps.Keys(start.Offsets)) {
		found := false
		for _, p := range partitions {
			if name != p.stream && name != strconv.Itoa(int(p.id)) {
				continue
			}
			if found = true; start.Offsets[name] > p.stable {
				return fault.Fix(fmt.Errorf("%s ends at offset %d, before the given %d", p.stream, p.stable, start.Offsets[name]), "give an offset that it has")
			}
			move(p, start.Offsets[name])
		}
		if !found {
			return fault.Fix(fmt.Errorf("an offset is given for %s, and there is no such partition", name), "correct it; partitions count from 0")
		}
	}
	return nil
}

// restore takes up the stored offsets. A new topic starts at its oldest record. A
// new partition starts at 0, so that records which it has already lost are noticed.
func (r *reader) restore(ctx context.Context, marks checkpoint.Entries) (err error) {
	from := r.request.From
	var fresh []*partition
	for _, t := range r.topics {
		stored := from[topicPrefix+t.name]
		if stored != "" && stored != t.identity() && stored != noID && t.identity() != noID {
			if err := r.lose(fmt.Errorf("the topic %q was deleted and created again; whatever it held after the checkpoint is lost", t.name)); err != nil {
				return err
			}
			for id := range from.Under(checkpoint.OffsetPrefix + t.name + "/") {
				marks[checkpoint.OffsetPrefix+t.name+"/"+id] = ""
			}
			stored = ""
		}
		if stored == "" {
			fresh = append(fresh, t.partitions...)
			continue
		}
		for _, p := range t.partitions {
			if key, _ := p.mark(); from[key] != "" {
				if p.next, err = checkpoint.Decode[int64](key, from[key]); err != nil {
					return err
				}
			}
		}
	}
	for name := range from.Under(topicPrefix) {
		if r.config.Reads(name) && !slices.ContainsFunc(r.topics, func(t *topic) bool { return t.name == name }) {
			r.log.Warn("a topic that was read is gone, with whatever it held after the checkpoint", "topic", name)
		}
	}
	if err := r.seek(ctx, fresh, Start{}, marks); err != nil || from[moveKey] == "" {
		return err
	}
	var start Start
	if err := start.UnmarshalText([]byte(from[moveKey])); err != nil {
		return err
	}
	marks[moveKey] = ""
	return r.seek(ctx, r.all, start, marks)
}

// lose stops at a loss of records, unless the operator has accepted it.
func (r *reader) lose(loss error) error {
	if !r.request.AcceptLoss {
		return fault.Fix(loss, "%s, %s", acceptLoss, startOver)
	}
	r.log.Warn("accepted a loss: " + loss.Error())
	return nil
}

// outOfRange names the records that are gone.
func (r *reader) outOfRange(ctx context.Context, p *partition) error {
	var first int64
	if err := r.listOffsets(ctx, []*partition{p}, earliest, func(_ *partition, offset int64) { first = offset }); err != nil {
		return errors.Join(refusal(p.stream, kerr.OffsetOutOfRange), err)
	}
	if p.next >= first {
		// What is left may have been read already, so only the operator can choose a place.
		return fault.Fix(fmt.Errorf("%s ends before the checkpoint at offset %d: it was truncated or created again", p.stream, p.next),
			"choose where to go on with `millrace position set --position %s:OFFSET`, %s", p.stream, startOver)
	}
	if err := r.lose(fmt.Errorf("%s: offsets %d to %d were deleted before they were read", p.stream, p.next, first-1)); err != nil {
		return err
	}
	return r.advance(change.NewBatch(), p, first)
}

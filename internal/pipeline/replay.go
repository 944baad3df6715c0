package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dirty"
	"millrace/source"
)

// replayedPrefix marks the records that a replay has committed and not yet removed
// from their store, so that one which is interrupted writes nothing twice.
const replayedPrefix = "replayed/"

// A replay takes this many records, or bytes, at a time.
const replayRecords, replayBytes = 5000, 64 << 20

// Outcome is what a replay did with a record.
type Outcome string

// The outcomes. The record is removed after the first two.
const (
	Written    Outcome = "written"
	Superseded Outcome = "dropped, as a later record has the same key"
	StillDirty Outcome = "still dirty"
	Unread     Outcome = "left for the next run, which reads it again"
	Mixed      Outcome = "left, as later records have some of its keys and not all"
	Unprovable Outcome = "left, as the topic has lost later records, which may have had the same key"
)

// Replay takes the pipeline over, and tries a log's dirty records again. It counts
// them by their outcome.
func (p *Pipeline) Replay(ctx context.Context, log source.Log, store *dirty.Store, options Options) (map[Outcome]int, error) {
	report := p.Check(ctx)
	if len(report.Problems) > 0 {
		return nil, errors.Join(report.Problems...)
	}
	r := &replay{Pipeline: p, log: log, store: store, table: p.Source.Check(ctx).Tables[0]}
	counts, bytes := map[Outcome]int{}, 0
	finish := func() error {
		r.outcomes = map[string]Outcome{}
		// The second run removes what the first has written.
		for range 2 {
			if err := cmp.Or(p.with(script{read: r.read}, r).Run(ctx, options), ctx.Err()); err != nil {
				return err
			}
			r.records = nil
		}
		for _, outcome := range r.outcomes {
			counts[outcome]++
		}
		bytes = 0
		return nil
	}
	err := store.Each(ctx, func(record dirty.Record) error {
		for _, value := range slices.Concat(record.Change.Before, record.Change.After) {
			bytes += len(value.Bytes())
		}
		if r.records = append(r.records, record); len(r.records) < replayRecords && bytes < replayBytes {
			return nil
		}
		return finish()
	})
	if err == nil && len(r.records) > 0 {
		err = finish()
	}
	return counts, err
}

// replay is the source and the Dirty of a pipeline that writes dirty records, each
// in a batch of its own.
type replay struct {
	*Pipeline
	log     source.Log
	store   *dirty.Store
	table   *change.Schema
	records []dirty.Record
	// outcomes is by ID. Only the writer changes it while batches are under way.
	outcomes map[string]Outcome
}

func (r *replay) read(ctx context.Context, request source.Request, emit func(*change.Batch) error) error {
	declaration := announce(change.Declare, nil, r.table)
	var done []string
	for id := range request.From.Under(replayedPrefix) {
		done = append(done, id)
		declaration.Mark(replayedPrefix+id, "")
	}
	if err := r.store.Remove(ctx, done); err != nil {
		return err
	}
	r.records = slices.DeleteFunc(r.records, func(record dirty.Record) bool { return request.From[replayedPrefix+record.ID] != "" })
	slices.SortStableFunc(r.records, func(a, b dirty.Record) int {
		return cmp.Or(strings.Compare(a.Stream, b.Stream), cmp.Compare(a.Change.Offset, b.Change.Offset))
	})
	for _, record := range r.records {
		r.outcomes[record.ID] = Written
		if next, _ := strconv.ParseInt(request.From[checkpoint.OffsetPrefix+record.Stream], 10, 64); record.Change.Offset >= next {
			r.outcomes[record.ID] = Unread
		}
	}
	if len(r.Key) > 0 && !r.Versioned && len(r.records) > 0 {
		if err := r.judge(ctx, request.From); err != nil {
			return err
		}
	}
	var due []dirty.Record
	superseded := map[string]bool{}
	for _, record := range r.records {
		if outcome := r.outcomes[record.ID]; outcome == Written || outcome == Superseded {
			due, superseded[record.ID] = append(due, record), outcome == Superseded
		}
	}
	if err := emit(declaration); err != nil {
		return err
	}
	for i, record := range due {
		batch := change.NewBatch()
		batch.Stream, batch.Partial = record.Stream, i < len(due)-1 // one commit for all
		batch.Mark(replayedPrefix+record.ID, "1")
		if !superseded[record.ID] {
			if err := r.log.Revive(ctx, record.Change, batch); err != nil {
				return err
			}
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return nil
}

// Keep implements Dirty. A record that is rejected as it was before stays in its store.
func (r *replay) Keep(batch *change.Batch) error {
	if err := r.store.Keep(batch); err != nil {
		return err
	}
	for id := range batch.Marks.Under(replayedPrefix) {
		if r.outcomes[id] = StillDirty; r.store.Kept(id) {
			delete(batch.Marks, replayedPrefix+id)
		}
	}
	return nil
}

// Sync implements Dirty.
func (r *replay) Sync() error { return r.store.Sync() }

// sighting is where a key was last seen.
type sighting struct {
	offsets map[string]int64 // by stream
	time    map[string]int64
}

// after reports whether the key has a later record: in the same partition by offset,
// and in another by time.
func (s sighting) after(record dirty.Record) bool {
	for stream, offset := range s.offsets {
		if stream == record.Stream && offset > record.Change.Offset || stream != record.Stream && s.time[stream] > record.Change.Time {
			return true
		}
	}
	return false
}

// judge reads the log from the oldest record on, for later records with the same keys.
func (r *replay) judge(ctx context.Context, stored checkpoint.Entries) error {
	keysOf, seen, oldest := map[string][]string{}, map[string]sighting{}, time.Now()
	for _, record := range r.records {
		revived := new(change.Batch)
		if err := r.log.Revive(ctx, record.Change, revived); err != nil {
			return err
		}
		err := r.eachKey(stored, revived.Changes, func(key string, _ *change.Change) {
			keysOf[record.ID], seen[key] = append(keysOf[record.ID], key), sighting{map[string]int64{}, map[string]int64{}}
		})
		if err != nil {
			return err
		}
		if at := time.UnixMicro(record.Change.Time); at.Before(oldest) {
			oldest = at
		}
	}
	first := map[string]int64{} // the oldest offset that each stream still has
	err := r.log.Preview(oldest, nil).Read(ctx, source.Request{UntilCaughtUp: true}, func(batch *change.Batch) error {
		defer batch.Release()
		for stream, offset := range batch.Marks.Under(checkpoint.OffsetPrefix) {
			if batch.DDL != nil {
				first[stream], _ = strconv.ParseInt(offset, 10, 64)
			}
		}
		return r.eachKey(stored, batch.Changes, func(key string, c *change.Change) {
			if s, wanted := seen[key]; wanted {
				s.offsets[batch.Stream], s.time[batch.Stream] = c.Offset, max(s.time[batch.Stream], c.Time)
			}
		})
	})
	for _, record := range r.records {
		keys := keysOf[record.ID]
		current := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return seen[key].after(record) })
		switch {
		case r.outcomes[record.ID] != Written || len(keys) == 0:
		case len(current) == 0:
			r.outcomes[record.ID] = Superseded
		case len(current) < len(keys):
			r.outcomes[record.ID] = Mixed
		case first[record.Stream] > record.Change.Offset+1:
			r.outcomes[record.ID] = Unprovable
		}
	}
	return err
}

// eachKey visits the key of each row that the processors make of some changes.
func (r *replay) eachKey(stored checkpoint.Entries, changes []change.Change, visit func(string, *change.Change)) error {
	if len(changes) == 0 {
		return nil
	}
	out, err := r.process(stored, changes)
	if err != nil {
		return err
	}
	defer out.Release()
	for i := range out.Changes {
		c := &out.Changes[i]
		for _, row := range []change.Row{c.Before, c.After} {
			if row != nil {
				visit(string(row.AppendKey(nil, c.Schema.Key)), c)
			}
		}
	}
	return nil
}

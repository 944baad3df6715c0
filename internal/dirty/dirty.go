// Package dirty sets rejected records aside, in a folder or a topic. A record is
// named for its content, so one that is read again after a crash is stored, and
// counted, once.
package dirty

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Place holds documents under their IDs.
type Place interface {
	fmt.Stringer
	// Put returns once the documents are durable.
	Put(ctx context.Context, ids []string, documents [][]byte) error
	// Scan visits documents, oldest first, and may visit an ID again. Without a
	// document, that says it was removed. A document is valid during its visit.
	Scan(ctx context.Context, visit func(id string, document []byte) error) error
	Remove(ctx context.Context, ids []string) error
}

const (
	// pendingBytes bounds the documents that wait for a Sync.
	pendingBytes = 8 << 20
	// patience bounds a call that has no context, since a commit waits for it.
	patience = 10 * time.Minute
)

// position is where a record was read. The time tells a recreated topic's apart.
type position struct {
	stream       string
	offset, time int64
}

// Store is one pipeline's records in a place. It is used from one goroutine.
type Store struct {
	pipeline string
	place    Place
	limit    Limit

	// held has every record, pending ones too. It is nil until the place is read.
	held map[string]position
	at   map[position][]string
	last map[string]int64 // the greatest offset of each stream

	ids       []string
	documents [][]byte
	bytes     int
	// passed and kept list what happened since the last Settle.
	passed, kept map[string]bool
}

// New returns a store, and reads nothing yet.
func New(pipeline string, place Place, limit Limit) *Store {
	return &Store{pipeline: pipeline, place: place, limit: limit, passed: map[string]bool{}, kept: map[string]bool{}}
}

func briefly(do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return do(ctx)
}

// scan visits the pipeline's own records, and the IDs of removed ones.
func (s *Store) scan(ctx context.Context, visit func(r Record, removed bool) error) error {
	return s.place.Scan(ctx, func(id string, text []byte) error {
		if text == nil {
			return visit(Record{ID: id}, true)
		}
		r, pipeline, err := parseRecord(id, text)
		if err != nil || pipeline != s.pipeline {
			return err
		}
		return visit(r, false)
	})
}

// Load reads the place, unless that is done.
func (s *Store) Load(ctx context.Context) error {
	if s.held != nil {
		return nil
	}
	s.held, s.at, s.last = map[string]position{}, map[position][]string{}, map[string]int64{}
	err := s.scan(ctx, func(r Record, removed bool) error {
		if delete(s.held, r.ID); !removed {
			s.hold(r.ID, position{r.Stream, r.Change.Offset, r.Change.Time})
		}
		return nil
	})
	if err != nil {
		s.held = nil
	}
	return err
}

func (s *Store) hold(id string, at position) {
	s.held[id], s.at[at], s.last[at.stream] = at, append(s.at[at], id), max(s.last[at.stream], at.offset)
}

// Each visits every record once, oldest first.
func (s *Store) Each(ctx context.Context, visit func(Record) error) error {
	if err := s.Load(ctx); err != nil {
		return err
	}
	unseen := maps.Clone(s.held)
	return s.scan(ctx, func(r Record, removed bool) error {
		if _, due := unseen[r.ID]; !due || removed {
			return nil
		}
		delete(unseen, r.ID)
		return visit(r)
	})
}

// Keep implements pipeline.Dirty. It fails at the first record past the limit.
func (s *Store) Keep(batch *change.Batch) error {
	if err := briefly(s.Load); err != nil {
		return err
	}
	twins := map[string]int{} // one event of a keyless table can hold equal rows
	for _, rejected := range batch.Rejected {
		d := documentOf(s.pipeline, batch.Stream, rejected)
		identity := d.identity()
		d.ID = fmt.Sprintf("%s-%d", identity, twins[identity])
		twins[identity]++
		s.kept[d.ID] = true
		if _, known := s.held[d.ID]; known {
			continue
		}
		if Limit(len(s.held)) >= s.limit {
			return fault.Fix(fmt.Errorf("the limit of %d dirty records is reached at %s, offset %d: %w", s.limit, d.Stream, d.Offset, rejected.Reason),
				"raise `dirty.limit`, or deal with those in %s through `millrace dirty`; the next run resumes before this record", s.place)
		}
		text, _ := json.Marshal(d) // plain structs always encode
		s.hold(d.ID, position{d.Stream, d.Offset, d.Time})
		s.ids, s.documents, s.bytes = append(s.ids, d.ID), append(s.documents, text), s.bytes+len(text)
	}
	if s.bytes < pendingBytes {
		return nil
	}
	return s.Sync()
}

// Kept reports whether a record has been given to Keep since the last Settle.
func (s *Store) Kept(id string) bool { return s.kept[id] }

// Sync implements pipeline.Dirty. After a failure the records are still pending.
func (s *Store) Sync() error {
	if len(s.ids) == 0 {
		return nil
	}
	if err := briefly(func(ctx context.Context) error { return s.place.Put(ctx, s.ids, s.documents) }); err != nil {
		return err
	}
	s.ids, s.documents, s.bytes = nil, nil, 0
	return nil
}

// Pass implements pipeline.Settler.
func (s *Store) Pass(batch *change.Batch) error {
	if s.held == nil {
		if err := briefly(s.Load); err != nil {
			return err
		}
	}
	last, known := s.last[batch.Stream]
	for i := 0; known && i < len(batch.Changes) && batch.Changes[i].Offset <= last; i++ {
		for _, id := range s.at[position{batch.Stream, batch.Changes[i].Offset, batch.Changes[i].Time}] {
			s.passed[id] = true
		}
	}
	return nil
}

// Settle implements pipeline.Settler.
func (s *Store) Settle() error {
	written := slices.DeleteFunc(slices.Collect(maps.Keys(s.passed)), s.Kept)
	if len(written) > 0 {
		if err := briefly(func(ctx context.Context) error { return s.Remove(ctx, written) }); err != nil {
			return err
		}
	}
	clear(s.passed)
	clear(s.kept)
	return nil
}

// Remove drops records for good.
func (s *Store) Remove(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	if err := s.place.Remove(ctx, ids); err != nil {
		return err
	}
	for _, id := range ids {
		delete(s.held, id)
	}
	return nil
}

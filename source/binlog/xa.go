package binlog

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/ddl"
)

// An XA transaction's rows are logged when it is prepared, and its outcome later.
// The reader holds the rows back, and applies them at the commit. What it holds is
// only a cache: a transaction that is too large, or was prepared before this read
// began, is fetched from the binlog again.

// heldBytes bounds the events of all prepared transactions.
const heldBytes = 16 << 20

type prepared struct {
	name   string
	start  coordinates
	events []event // nil once they did not fit
	bytes  int
}

type preparedSet struct {
	open   *prepared
	byName map[string]*prepared
	bytes  int
}

func (s *preparedSet) take(name string) *prepared {
	p := s.byName[name]
	if p != nil {
		delete(s.byName, name)
		s.bytes -= p.bytes
	}
	return p
}

// prepare holds back an event of an XA transaction.
func (r *reader) prepare(ctx context.Context, e *event) error {
	set := &r.prepared
	if set.open == nil {
		set.open = &prepared{start: r.at.coordinates, events: []event{}}
	}
	p := set.open
	if isQuery(e.kind) && r.class.Verb == ddl.XAEnd {
		p.name = r.class.Name
	}
	const overhead = 100
	if size := len(e.body) + overhead; p.events != nil && set.bytes+size <= heldBytes {
		held := *e
		held.body = bytes.Clone(e.body)
		p.events, p.bytes, set.bytes = append(p.events, held), p.bytes+size, set.bytes+size
	} else {
		p.events, p.bytes, set.bytes = nil, 0, set.bytes-p.bytes
	}
	prepares := e.kind == replication.XA_PREPARE_LOG_EVENT
	ends := e.kind == replication.XID_EVENT || isQuery(e.kind) && slices.Contains([]ddl.Verb{ddl.Commit, ddl.Rollback, ddl.XACommit, ddl.XARollback}, r.class.Verb)
	if !prepares && !ends {
		return nil
	}
	if set.byName == nil {
		set.byName = map[string]*prepared{}
	}
	set.take(p.name)
	set.open, set.byName[p.name] = nil, p
	switch onePhase := prepares && len(e.body) > 0 && e.body[0] != 0; {
	case ends && r.class.Verb == ddl.XARollback:
		set.take(p.name)
	case ends || onePhase:
		return r.commitPrepared(ctx, p.name)
	}
	return nil
}

func (r *reader) commitPrepared(ctx context.Context, name string) error {
	r.foreign = true
	p := r.prepared.take(name)
	if p == nil {
		start, err := r.from.findPrepare(ctx, name, r.at.coordinates)
		if err != nil {
			return err
		}
		if start.File == "" {
			return r.stop(fmt.Errorf("the XA transaction %s commits, but its PREPARE is no longer in the binlog", name),
				"run `millrace recopy`, or `millrace skip-ddl` and then `millrace verify --repair`")
		}
		p = &prepared{start: start}
	}
	if p.events == nil {
		_, err := r.from.replay(ctx, position{coordinates: p.start}, func(t *tracker, e *event, ends bool) (bool, error) {
			return !ends, r.apply(e, t)
		})
		return err
	}
	t := &tracker{from: r.from}
	for i := range p.events {
		_, err := t.observe(&p.events[i])
		if err == nil {
			err = r.apply(&p.events[i], t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findPrepare searches, newest file first, for the last transaction before a place
// that prepared under a name. It returns zero if there is none.
func (s *server) findPrepare(ctx context.Context, name string, before coordinates) (found coordinates, err error) {
	files, err := s.files(ctx)
	for _, file := range slices.Backward(files) {
		if err != nil || found.File != "" {
			break
		}
		if before.before(coordinates{File: file.File, Offset: firstOffset}) {
			continue
		}
		_, err = s.replay(ctx, fileStart(file.File), func(t *tracker, e *event, _ bool) (bool, error) {
			if isQuery(e.kind) && t.class.Verb == ddl.XAEnd && t.class.Name == name {
				found = t.at.coordinates
			}
			return e.end.File == file.File && !before.before(e.end), nil
		})
	}
	return found, err
}

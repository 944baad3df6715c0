package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/mysqlrow"
	"millrace/sink"
)

const (
	// bufferBytes bounds the rows that wait to be collapsed and sorted, and asks for
	// a commit. Larger commits gain little, and hold the target's undo log longer.
	bufferBytes = 32 << 20
	// statementBytes is where a statement is cut: past it, parsing gets no cheaper.
	statementBytes = 256 << 10
)

// session is the one writer. Its transaction opens with the first statement after
// a commit, and a source transaction larger than the buffer spans several flushes.
type session struct {
	*Sink
	*server
	version  checkpoint.Version
	rebuilds map[change.TableName]rebuild

	tables   map[change.TableName]*table
	dirty    []*table // those with buffered rows, in the order of their first
	buffer   []byte   // the SQL text of the buffered rows
	buffered int      // bytes that the buffered rows take, with their index
	written  int      // bytes since the last commit, flushed or not
	open     bool     // a transaction is
	script   []byte
	affected uint64 // by the script that was sent last
	loaders  []*session

	careful bool // see writeCarefully
	// seen is the state as a member of a group knows it. It is nil for an exclusive owner.
	seen checkpoint.Entries
}

func (s *session) begin(ctx context.Context, claim sink.Claim) (state checkpoint.State, err error) {
	if claim.Shared {
		state, err = s.join(ctx, claim.Epoch)
	} else {
		state, err = s.store.claim(ctx, s.server, claim)
	}
	if err != nil {
		return state, s.explainRights(err, s.store.database)
	}
	s.version = state.Version
	if s.rebuilds, err = loadRebuilds(state.Entries); err == nil && state.Entries[intentKey] != "" {
		if err = s.recoverDDL(ctx, state.Entries); err == nil {
			state, err = s.store.load(ctx, s.server, "")
		}
	}
	if err != nil || !claim.Shared {
		return state, err
	}
	s.seen = maps.Clone(state.Entries)
	return state, s.unlock(ctx)
}

// Write implements sink.Session.
func (s *session) Write(ctx context.Context, batch *change.Batch) error {
	if s.careful {
		return s.writeCarefully(ctx, batch, batch.Changes)
	}
	return s.write(ctx, batch, batch.Changes)
}

func (s *session) write(ctx context.Context, batch *change.Batch, changes []change.Change) error {
	var t *table
	for i := range changes {
		c := &changes[i]
		if t == nil || t.layout.schema != c.Schema {
			var err error
			if t, err = s.tableFor(ctx, c.Schema); err != nil {
				return err
			}
		}
		if at := t.layout.version; at >= 0 && c.Op != change.Cascade && c.After != nil && c.After[at].IsNull() {
			batch.Rejected = append(batch.Rejected, change.Rejected{Change: *c, Reason: errNoVersion})
		} else if err := s.add(ctx, t, c); err != nil {
			return err
		}
		if s.buffered >= bufferBytes {
			if err := s.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Pace implements sink.Session.
func (s *session) Pace() sink.Pace {
	return sink.Pace{Full: s.written >= bufferBytes-2*change.BatchBytes}
}

// Commit implements sink.Session.
func (s *session) Commit(ctx context.Context, update checkpoint.Entries) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	if s.careful = s.careful && s.suspicion.holds(); !s.open && len(update) == 0 {
		if s.seen != nil {
			return s.checkSeen(ctx, update)
		}
		stored, err := s.store.version(ctx, s.server, "")
		if err != nil {
			return err
		}
		return s.version.Expect(stored)
	}
	if err := s.ensureOpen(ctx); err != nil {
		return err
	}
	if s.seen != nil {
		if err := s.lockVersion(ctx, update); err != nil {
			return err
		}
	}
	if err := s.store.commit(ctx, s.server, s.version, s.version.Next(), update); err != nil {
		return err
	}
	s.version, s.open, s.written = s.version.Next(), false, 0
	return nil
}

func (s *session) ensureOpen(ctx context.Context) error {
	if s.open {
		return nil
	}
	s.open = true
	return s.Exec(ctx, "START TRANSACTION")
}

func (s *session) flush(ctx context.Context) error {
	if len(s.rebuilds) == 0 {
		s.closeLoaders()
	} else if !s.open {
		if err := s.load(ctx); err != nil {
			return err
		}
	}
	for _, t := range s.dirty {
		if err := s.flushTable(ctx, t); err != nil {
			return err
		}
		t.listed = false
	}
	s.dirty, s.buffer, s.buffered = s.dirty[:0], s.buffer[:0], 0
	if cap(s.buffer) > 2*bufferBytes {
		s.buffer = nil
	}
	return nil
}

// findRows is as many rows as one lookup returns.
const findRows = 2000

// Find implements sink.Finder.
func (s *session) Find(ctx context.Context, cascade *change.Change, into *change.Batch) error {
	t, err := s.tableFor(ctx, cascade.Schema)
	if err != nil {
		return err
	}
	if err := s.flushTable(ctx, t); err != nil {
		return err
	}
	where := t.layout.appendMatch(nil, cascade)
	if cascade.After != nil { // under a lax collation, a changed row may still match
		changed := changedColumns(cascade)
		where = append(t.layout.appendIdentical(append(where, " AND NOT ("...), cascade.After, changed), ')')
	}
	stored := cascade.Schema.Clone()
	for i := range stored.Columns { // the target's text may be in another character set
		if column := t.layout.stored[i]; column.Type == change.String && stored.Columns[i].Encoding != column.Encoding {
			stored.Columns[i].Encoding = column.Encoding
		}
	}
	if slices.EqualFunc(stored.Columns, cascade.Schema.Columns, func(a, b change.Column) bool { return a.Encoding == b.Encoding }) {
		stored = cascade.Schema
	}
	return mysqlrow.Read(ctx, s.Conn, stored, fmt.Sprintf("%s%s LIMIT %d FOR UPDATE", t.name, where, findRows), func() (*change.Batch, error) {
		if into.Size() >= 8*change.BatchBytes {
			return nil, nil
		}
		return into, nil
	})
}

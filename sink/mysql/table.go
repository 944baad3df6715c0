package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
)

// table buffers the changes of one target table.
//
// Changes of a keyed table collapse to the last one for each key. They are applied
// in key order, deletes first, which is right whatever order they came in. Changes
// of a keyless table keep their order.
type table struct {
	// name is where rows go. While a table is rebuilt aside, mirror is the one that
	// readers still see; it follows as well as its stale rows allow.
	name, mirror string
	actual       *change.Schema
	layout       *layout
	layouts      map[*change.Schema]*layout

	rows   []pendingRow
	byKey  map[string]int32
	listed bool // in the session's dirty list
	missed bool // a delete found no row
}

// span is a part of the session's buffer.
type span struct{ start, end int32 }

type pendingRow struct {
	order string // the key as Row.AppendKey encodes it
	// match selects the old row, if that has to be deleted: a key, or for a keyless
	// table a condition. tuple is the new row, if there is one.
	match, tuple span
	// warnings counts those that the tuple rightly causes.
	warnings int32
	version  change.Value // of the tuple, in a versioned table
	// copied marks a row of a copy, for whose key no other change was pending.
	copied bool
}

// pendingOverhead is about what a pendingRow costs besides its text.
const pendingOverhead = 136

// tableFor returns the table that a schema's rows go to, set up for that schema.
func (s *session) tableFor(ctx context.Context, schema *change.Schema) (*table, error) {
	t := s.tables[schema.Table]
	if t == nil {
		name := schema.Table
		t = &table{layouts: map[*change.Schema]*layout{}, byKey: map[string]int32{}}
		if r := s.rebuilds[name]; r.Aside {
			if name = s.store.scratch("copy", name); r.Mirrored {
				t.mirror = dialect.Table(schema.Table)
			}
		}
		actual, err := ddl.Read(ctx, s.Conn, s.dialect, name)
		if err != nil {
			return nil, err
		}
		if actual == nil {
			return nil, fault.Fix(fmt.Errorf("the table %s is gone from %s", name, s.Name), "run `millrace recopy` on its source table")
		}
		t.name, t.actual = dialect.Table(name), actual
		s.tables[schema.Table] = t
	}
	if t.layout != nil && t.layout.schema == schema {
		return t, nil
	}
	if err := s.flushTable(ctx, t); err != nil {
		return nil, err
	}
	if t.layout = t.layouts[schema]; t.layout == nil {
		layout, err := newLayout(s.dialect, schema, t.actual)
		if err == nil {
			err = layout.setVersion(s.dialect, &s.config)
		}
		if err != nil {
			return nil, err
		}
		const mostLayouts = 64
		if len(t.layouts) >= mostLayouts {
			clear(t.layouts)
		}
		t.layout, t.layouts[schema] = layout, layout
	}
	return t, nil
}

func (s *session) add(ctx context.Context, t *table, c *change.Change) error {
	if c.Op == change.Cascade {
		return s.cascade(ctx, t, c)
	}
	if t.layout.version >= 0 {
		if err := s.makeRoom(ctx, t, c); err != nil {
			return err
		}
	}
	if size := max(textBytes(c.Before), textBytes(c.After)); size > s.maxPacket/8 || size > bufferBytes/8 {
		return s.addLarge(ctx, t, c)
	}
	count := len(t.rows)
	if s.enqueue(t, c.Before, c.After); c.Op == change.Copy && len(t.rows) > count {
		t.rows[count].copied = true
	}
	return t.layout.takeError()
}

func textBytes(row change.Row) (n int) {
	for _, value := range row {
		n += len(value.Bytes())
	}
	return n
}

// enqueue buffers the removal of before and the arrival of after. Either may be nil.
func (s *session) enqueue(t *table, before, after change.Row) {
	if !t.listed {
		s.dirty, t.listed = append(s.dirty, t), true
	}
	l, start, count := t.layout, len(s.buffer), len(t.rows)
	key := l.schema.Key
	removes := before != nil && (len(key) == 0 || after == nil || slices.ContainsFunc(key, func(i int) bool { return !before[i].Equal(after[i]) }))
	if removes && l.version >= 0 {
		s.deleteVersion(t, before, before[l.version])
	} else if removes {
		row := s.slot(t, before)
		row.tuple, row.warnings = span{}, 0
		s.setMatch(l, row, before)
	}
	if after != nil && l.version >= 0 {
		s.upsertVersion(t, after)
	} else if after != nil {
		row := s.slot(t, after)
		// Where nothing but the key is unique, the upsert makes a delete needless.
		if row.match = (span{}); l.replaces {
			s.setMatch(l, row, after)
		}
		from := len(s.buffer)
		s.buffer, row.warnings = l.appendTuple(s.buffer, after)
		row.tuple = span{int32(from), int32(len(s.buffer))}
	}
	grown := len(s.buffer) - start + (len(t.rows)-count)*pendingOverhead
	s.buffered += grown
	s.written += grown
}

func (s *session) setMatch(l *layout, row *pendingRow, values change.Row) {
	from := len(s.buffer)
	if len(l.schema.Key) > 0 {
		s.buffer = l.appendKey(s.buffer, values)
	} else {
		s.buffer = l.appendIdentical(s.buffer, values, l.written)
	}
	row.match = span{int32(from), int32(len(s.buffer))}
}

// slot returns the pending row for a key.
func (s *session) slot(t *table, values change.Row) *pendingRow {
	var order string
	if key := t.layout.schema.Key; len(key) > 0 {
		s.script = values.AppendKey(s.script[:0], key)
		at, seen := t.byKey[string(s.script)]
		switch {
		case seen && !t.layout.inOrder:
			t.rows[at].copied = false
			return &t.rows[at]
		case seen:
			t.rows[at] = pendingRow{}
		}
		order = string(s.script)
		t.byKey[order] = int32(len(t.rows))
	}
	t.rows = append(t.rows, pendingRow{order: order})
	return &t.rows[len(t.rows)-1]
}

func (s *session) text(at span) []byte { return s.buffer[at.start:at.end] }

func (s *session) flushTable(ctx context.Context, t *table) error {
	if len(t.rows) == 0 {
		return nil
	}
	err := s.ensureOpen(ctx)
	switch {
	case err != nil:
	case len(t.layout.schema.Key) == 0:
		err = s.flushKeyless(ctx, t)
	default:
		if !t.layout.inOrder {
			slices.SortFunc(t.rows, func(a, b pendingRow) int { return strings.Compare(a.order, b.order) })
		}
		if err = s.deleteKeys(ctx, t); err == nil {
			err = s.insert(ctx, t, t.rows)
		}
	}
	// Thousands of tables must not each keep the memory of their largest flush.
	const keptRows = 256
	if len(t.rows) > keptRows {
		t.rows, t.byKey = nil, map[string]int32{}
	}
	t.rows = t.rows[:0]
	clear(t.byKey)
	return err
}

// flushKeyless deletes one matching row at a time, and batches runs of inserts.
func (s *session) flushKeyless(ctx context.Context, t *table) error {
	for rest := t.rows; len(rest) > 0; {
		if match := s.text(rest[0].match); len(match) > 0 {
			s.start("DELETE FROM ", t)
			s.script = append(append(append(s.script, " WHERE "...), match...), " LIMIT 1"...)
			if err := s.send(ctx, t, anyWarnings); err != nil {
				return err
			}
			if rest = rest[1:]; s.affected == 0 && !t.missed && !t.layout.schema.Retains {
				t.missed = true
				s.log.Warn("a keyless table lacks a row that the source changed; `millrace verify --repair` mends it", "table", t.layout.schema.Table.String())
			}
			continue
		}
		run := slices.IndexFunc(rest, func(row pendingRow) bool { return row.match.end > 0 })
		if run < 0 {
			run = len(rest)
		}
		if err := s.insert(ctx, t, rest[:run]); err != nil {
			return err
		}
		rest = rest[run:]
	}
	return nil
}

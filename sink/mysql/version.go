package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
)

// In a versioned table the server judges every write against the row that it holds,
// so the order of commits, and of a group's members, does not matter.

var errNoVersion = fault.Fix(errors.New("the version is NULL"), "correct the record, or give the field of `sink.version` a default")

// versionColumn finds the column that decides among a key's rows, or returns -1.
func (c *Config) versionColumn(schema *change.Schema) (int, error) {
	if c.Version == "" {
		return -1, nil
	}
	at := schema.Find(c.Version)
	switch {
	case at < 0:
		return at, fault.Invalid(fault.Fix(fmt.Errorf("sink.version: there is no field %q", c.Version), "did you mean %q?", fault.Nearest(c.Version, schema.Names())))
	case slices.Contains([]change.Type{change.String, change.Bytes, change.JSON}, schema.Columns[at].Type) || slices.Contains(schema.Key, at):
		return at, fault.Invalid(fault.Fix(fmt.Errorf("sink.version: %q is text, or part of the key", c.Version), "name a number or a time; parse_json gives a field its type"))
	}
	return at, nil
}

// setVersion makes the layout's upsert keep a row that is newer.
func (l *layout) setVersion(d *dialect.Dialect, config *Config) (err error) {
	if l.version, err = config.versionColumn(l.schema); l.version < 0 || err != nil {
		return err
	}
	if l.replaces {
		return fault.Fix(fmt.Errorf("%s has a unique key besides `primary_key`, so an upsert by version could hit another row", l.schema.Table), "make that key a plain index")
	}
	held := func(i int) string { return dialect.Name(l.schema.Table.Name) + "." + l.names[i] }
	newer := fmt.Sprintf("%s < %s", d.Inserted(l.names[l.version]), held(l.version))
	// Each assignment sees those before it, so the version's is the last.
	order := append(slices.DeleteFunc(slices.Clone(l.written), func(i int) bool { return i == l.version }), l.version)
	var updates []string
	for _, i := range order {
		updates = append(updates, fmt.Sprintf("%s = IF(%s, %s, %s)", l.names[i], newer, held(i), d.Inserted(l.names[i])))
	}
	l.insertClose, l.keysOpen, l.keysBetween, l.inOrder = d.OnDuplicateKey()+strings.Join(updates, ", "), " WHERE (", " OR ", false
	return nil
}

// isOlder compares two versions. NULL, which only a delete has, is older than none.
func isOlder(a, b change.Value) bool {
	switch {
	case a.IsNull() || b.IsNull():
		return false
	case a.Kind() == change.KindInt:
		return a.Int() < b.Int()
	case a.Kind() == change.KindUint:
		return a.Uint() < b.Uint()
	case a.Kind() == change.KindFloat:
		return cmp.Less(a.Float(), b.Float())
	}
	return decimal.RequireFromString(a.Text()).LessThan(decimal.RequireFromString(b.Text()))
}

// makeRoom flushes if a change would give a key a second pending delete.
func (s *session) makeRoom(ctx context.Context, t *table, c *change.Change) error {
	if c.Before == nil {
		return nil
	}
	s.script = c.Before.AppendKey(s.script[:0], c.Schema.Key)
	if at, seen := t.byKey[string(s.script)]; seen && t.rows[at].match.end > 0 {
		return s.flushTable(ctx, t)
	}
	return nil
}

// deleteVersion buffers the removal of a key's row, unless that is newer than version.
func (s *session) deleteVersion(t *table, key change.Row, version change.Value) {
	l, row := t.layout, s.slot(t, key)
	if isOlder(version, row.version) {
		return
	}
	from := len(s.buffer)
	if s.buffer = l.appendEqual(s.buffer, key, l.schema.Key); !version.IsNull() {
		s.buffer = l.appendValue(fmt.Appendf(s.buffer, " AND %s <= ", l.names[l.version]), l.version, version)
	}
	*row = pendingRow{order: row.order, match: span{int32(from), int32(len(s.buffer))}}
}

// upsertVersion buffers a row, after any delete of its key, unless a newer one waits.
func (s *session) upsertVersion(t *table, values change.Row) {
	l, row := t.layout, s.slot(t, values)
	version := values[l.version]
	if isOlder(version, row.version) {
		return
	}
	if row.version = version; version.Kind() == change.KindBytes {
		row.version = change.TextValue(strings.Clone(version.Text()))
	}
	from := len(s.buffer)
	s.buffer, row.warnings = l.appendTuple(s.buffer, values)
	row.tuple = span{int32(from), int32(len(s.buffer))}
}

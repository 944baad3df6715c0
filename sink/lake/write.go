package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// Write applies changes of one schema, which belong to the batch. Those that the
// table cannot hold are added to the batch's Rejected.
func (t *Table) Write(ctx context.Context, batch *change.Batch, changes []change.Change) error {
	codec, err := t.codecFor(changes[0].Schema)
	if err != nil {
		return err
	}
	var byKey *index
	if len(t.Schema.Key) > 0 {
		if byKey, err = t.indexOn(ctx, t.Schema.Key, false); err != nil {
			return err
		}
	}
	for i := range changes {
		c := &changes[i]
		if c.Op == change.Cascade {
			err = t.cascade(ctx, batch, codec, c)
		} else {
			err = t.apply(ctx, batch, codec, c, byKey)
		}
		if err != nil {
			return err
		}
	}
	if err := t.drain(ctx); err != nil {
		return err
	}
	return t.writer.relieve()
}

func (t *Table) apply(ctx context.Context, batch *change.Batch, codec *codec, c *change.Change, byKey *index) error {
	if c.Before != nil && (byKey == nil || c.After == nil || codec.moves(c)) {
		// A row with a value that cannot be stored was never stored.
		before, _, err := codec.store(batch, c.Before, t.Schema.Key)
		if err == nil && byKey != nil {
			t.queue(byKey, removeAll, before, place{})
		} else if err == nil {
			if err := t.removeOne(ctx, codec, before); err != nil {
				return err
			}
		}
	}
	after, zeros, refusal := change.Row(nil), 0, codec.checkKey(c.Image())
	if refusal == nil && c.After != nil {
		if after, zeros, refusal = codec.store(batch, c.After, nil); refusal == nil {
			refusal = t.checkRequired(codec, after)
		}
	}
	if refusal != nil {
		batch.Rejected = append(batch.Rejected, change.Rejected{Change: *c, Reason: refusal})
	}
	if refusal != nil || after == nil {
		return nil
	}
	t.ZeroDates += int64(zeros)
	return t.append(ctx, after, byKey)
}

// removeOne removes a row of a keyless table, by the columns that its source fills.
func (t *Table) removeOne(ctx context.Context, codec *codec, row change.Row) error {
	x, err := t.indexOn(ctx, codec.places, false)
	if err != nil {
		return err
	}
	if x != t.remover { // removals keep their order only within one index
		if err := t.settle(); err != nil {
			return err
		}
		t.remover = x
	}
	t.queue(x, removeOne, row, place{})
	return nil
}

func (t *Table) checkRequired(codec *codec, row change.Row) error {
	for _, at := range codec.required {
		if row[at].IsNull() {
			return fault.Fix(fmt.Errorf("the required column %q is NULL", t.Schema.Columns[at].Name), "filter such records out, or give the field a value with `assign`")
		}
	}
	return nil
}

// reach is the rows that a cascade may change.
type reach struct {
	before  change.Row
	columns []int
	// collations has an item for each of the columns, which is set for text.
	collations []*change.SQLColumn
	loose      bool // the rows are only candidates, whose text must be compared
	rows       map[*File]*Positions
}

func (t *Table) reach(ctx context.Context, batch *change.Batch, codec *codec, c *change.Change) (*reach, error) {
	r := &reach{rows: map[*File]*Positions{}}
	for _, id := range c.Match.Columns {
		at := c.Schema.FindID(id)
		column := &c.Schema.Columns[at]
		r.columns, r.collations = append(r.columns, codec.places[at]), append(r.collations, nil)
		if column.Type == change.String && column.SQL != nil && column.SQL.Collation != "" && len(column.SQL.Labels) == 0 && !column.Computed {
			r.collations[len(r.collations)-1], r.loose = column.SQL, true
		}
	}
	var err error
	if r.before, _, err = codec.store(batch, c.Before, nil); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(r.columns, func(at int) bool { return r.before[at].IsNull() }) {
		return nil, fault.Fix(errors.New("a cascade goes by a zero date, which is stored as NULL"), "run `millrace recopy` on the table")
	}
	x, err := t.indexOn(ctx, r.columns, r.loose)
	if err == nil {
		err = errors.Join(t.drain(ctx), t.settle())
	}
	if err != nil {
		return nil, err
	}
	return r, t.lookUp(x, t.digest(x, r.before), func(e entry) bool {
		f := t.files[e.file]
		if r.rows[f] == nil {
			r.rows[f] = new(Positions)
		}
		r.rows[f].Add(e.row)
		return true
	})
}

// visit reads the rows that a cascade matches.
func (t *Table) visit(ctx context.Context, r *reach, each func(f *File, batch *change.Batch) error) error {
	for f, rows := range r.rows {
		err := t.read(ctx, f, t.Schema, rows, func(batch *change.Batch) (err error) {
			batch.Changes = slices.DeleteFunc(batch.Changes, func(c change.Change) bool {
				matches, doubt := r.matches(t.Schema, c.After)
				if doubt != nil {
					err = doubt
				}
				return !matches
			})
			if err != nil {
				return err
			}
			return each(f, batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) cascade(ctx context.Context, batch *change.Batch, codec *codec, c *change.Change) error {
	r, err := t.reach(ctx, batch, codec, c)
	if err != nil {
		return err
	}
	if c.After == nil && !r.loose {
		for f, rows := range r.rows {
			f.Kill(rows)
		}
		return nil
	}
	var after change.Row
	var byKey *index
	if c.After != nil && len(r.rows) > 0 {
		if t.Opaque != nil {
			return t.Opaque
		}
		if after, _, err = codec.store(batch, c.After, nil); err == nil && len(t.Schema.Key) > 0 {
			byKey, err = t.indexOn(ctx, t.Schema.Key, false)
		}
		if err != nil {
			return err
		}
	}
	return t.visit(ctx, r, func(f *File, found *change.Batch) error {
		for _, old := range found.Changes {
			if t.kill(place{f.number, uint32(old.Offset)}); after == nil {
				continue
			}
			for at, value := range after {
				if !value.Equal(r.before[at]) {
					old.After[at] = value
				}
			}
			if err := t.checkRequired(codec, old.After); err != nil {
				return err
			}
			if err := t.append(ctx, old.After, byKey); err != nil {
				return err
			}
		}
		return t.drain(ctx)
	})
}

// Find implements sink.Finder.
func (t *Table) Find(ctx context.Context, c *change.Change, into *change.Batch) error {
	codec, err := t.codecFor(c.Schema)
	if err != nil {
		return err
	}
	r, err := t.reach(ctx, into, codec, c)
	if err != nil {
		return err
	}
	var after change.Row
	if c.After != nil {
		if after, _, err = codec.store(into, c.After, nil); err != nil {
			return err
		}
	}
	enough := errors.New("enough rows")
	err = t.visit(ctx, r, func(_ *File, found *change.Batch) error {
		for _, old := range found.Changes {
			if after != nil && !changes(old.After, r.before, after) {
				continue
			}
			row, err := codec.restore(into, old.After)
			if err != nil {
				return err
			}
			into.Changes = append(into.Changes, change.Change{Op: change.Copy, Schema: c.Schema, After: row})
		}
		if into.Size() >= change.BatchBytes {
			return enough
		}
		return nil
	})
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// changes reports whether a cascade from before to after makes a difference to a
// row. One that only changes the case of a key still matches the rows it has changed.
func changes(row, before, after change.Row) bool {
	for at, value := range after {
		if !value.Equal(before[at]) && !value.Equal(row[at]) {
			return true
		}
	}
	return false
}

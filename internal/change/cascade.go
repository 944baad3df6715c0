package change

import (
	"slices"
	"strings"
)

// Acts reports whether a change of the parent can change child rows.
func (k *ForeignKey) Acts() bool { return k.OnDelete != Restrict || k.OnUpdate != Restrict }

// Cascade returns what the key does to its table when a parent row goes from
// before to after, which is nil for a delete. from and to place the key's columns
// in the parent's rows and in the child's. It reports false if nothing happens.
func (k *ForeignKey) Cascade(batch *Batch, child *Schema, from, to []int, before, after Row) (Change, bool) {
	action := k.OnDelete
	if after != nil {
		action = k.OnUpdate
	}
	changed := after == nil || slices.ContainsFunc(from, func(i int) bool { return !before[i].Equal(after[i]) })
	if action == Restrict || !changed || slices.ContainsFunc(from, func(i int) bool { return before[i].IsNull() }) {
		return Change{}, false
	}
	c := Change{Op: Cascade, Schema: child, Match: k, Before: batch.NewRow(len(child.Columns))}
	if action == SetNull || after != nil {
		c.After = batch.NewRow(len(child.Columns))
	}
	for i, column := range to {
		c.Before[column] = before[from[i]]
		if action == CascadeRow && after != nil {
			c.After[column] = after[from[i]]
		}
	}
	return c, true
}

// PassesOn reports whether a cascade into this table can set off key, which has
// this table as its parent.
func (s *Schema) PassesOn(key *ForeignKey) bool {
	referenced := func(id int) bool {
		at := s.FindID(id)
		return at >= 0 && slices.ContainsFunc(key.ParentColumns, func(name string) bool { return strings.EqualFold(name, s.Columns[at].Name) })
	}
	return slices.ContainsFunc(s.ForeignKeys(), func(own ForeignKey) bool {
		updates := own.OnUpdate != Restrict || own.OnDelete == SetNull
		return own.OnDelete == CascadeRow && key.OnDelete != Restrict ||
			updates && key.OnUpdate != Restrict && slices.ContainsFunc(own.Columns, referenced)
	})
}

package route

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
)

// The binlog holds a parent's change but not what its foreign keys did. The source
// derives the first step, since it sees the parent's row. Further steps start from
// rows that only the target knows, so the router looks those up.

// link is a foreign key with an action, seen from its parent's lane.
type link struct {
	child *lane
	key   *change.ForeignKey
	// from and to are the key's columns in the parent's and the child's rows.
	from, to []int
}

// linkLanes fits every lane to its target, and connects parents that cascades can
// reach to their children. It returns the cascades that could not be carried out.
func (r *Router) linkLanes() []error {
	layouts := map[string]*change.Schema{}
	var children []*lane
	for _, l := range r.lanes {
		if l.children = nil; l.Stale {
			continue
		}
		if definition := r.targets[l.Target]; l.definition != definition {
			l.fit(definition, layouts)
		}
		if len(l.bound.Output.ForeignKeys()) > 0 {
			children = append(children, l)
		}
	}
	slices.SortFunc(children, func(a, b *lane) int { return a.Source.Compare(b.Source) })
	var problems []error
	for _, child := range children {
		keys := child.bound.Output.ForeignKeys()
		for i := range keys {
			if key := &keys[i]; key.Acts() {
				if err := r.link(child, key); err != nil {
					problems = append(problems, fault.Fix(fmt.Errorf("the cascade of foreign key %s, from %s to %s, cannot be repeated on the target: %w", key.Name, key.Parent, child.Source, err),
						"take that processor or rule off, or leave %s out of source.tables", child.Source))
				}
			}
		}
	}
	return problems
}

func (r *Router) link(child *lane, key *change.ForeignKey) error {
	output := child.bound.Output
	inKey := func(id int) bool { return slices.Contains(key.Columns, id) }
	edge := link{child: child, key: key}
	for _, id := range key.Columns {
		at := child.schema.FindID(child.targetID(id))
		if at < 0 {
			return errors.New("the target lacks one of its columns")
		}
		edge.to = append(edge.to, at)
	}
	updates := key.OnUpdate != change.Restrict || key.OnDelete == change.SetNull
	for _, column := range output.Columns {
		foreign := slices.ContainsFunc(column.Inputs, func(id int) bool { return !inKey(id) })
		if foreign && (inKey(column.ID) || updates && slices.ContainsFunc(column.Inputs, inKey)) {
			return fmt.Errorf("%s is computed from the key and from other columns", column.Name)
		}
	}
	if updates && slices.ContainsFunc(child.bound.FilterInputs, inKey) {
		return errors.New("a filter reads a column that the cascade changes")
	}

	b := r.bindings[key.Parent]
	if b != nil && b.Ignored && b.Shape.PassesOn(key) {
		return errors.New("a ddl rule ignored the creation of the parent, which cascades reach too")
	}
	if b == nil || b.lane == nil || b.Stale || !b.lane.bound.Output.PassesOn(key) {
		return nil
	}
	parent := b.lane
	if len(parent.bound.FilterInputs) > 0 || b.Settings.DML.ChangeLog || len(b.Settings.DML.Ignore) > 0 {
		return errors.New("cascades reach the parent too, and a filter or dml rule keeps the target from knowing its rows")
	}
	for i, name := range key.ParentColumns {
		at := parent.bound.Output.Find(name)
		if at < 0 || parent.bound.Output.Columns[at].Computed || output.Columns[output.FindID(key.Columns[i])].Computed {
			return errors.New("cascades reach the parent too, and a processor changes the columns that tie the two together")
		}
		if edge.from = append(edge.from, slices.Index(parent.picks, at)); edge.from[i] < 0 {
			return errors.New("the parent's target lacks one of its columns")
		}
	}
	parent.children = append(parent.children, edge)
	return nil
}

// match turns a source's cascade into one on the lane's rows.
func (l *lane) match(batch *change.Batch, c *change.Change) change.Change {
	mapped := change.Change{Op: change.Cascade, Schema: l.schema, Before: l.pick(batch, c.Before), Match: &change.ForeignKey{}, Offset: c.Offset, Time: c.Time}
	if c.After != nil {
		mapped.After = l.pick(batch, c.After)
	}
	for _, id := range c.Match.Columns {
		mapped.Match.Columns = append(mapped.Match.Columns, l.targetID(id))
	}
	return mapped
}

// cascade adds a cascade on a lane's rows to the batch, under the lane's rule, and
// follows it into the lane's children.
func (r *Router) cascade(ctx context.Context, batch *change.Batch, l *lane, c change.Change) error {
	rule := &l.Settings.DML
	deletes := c.After == nil
	if deletes && rule.ignores(change.Delete) || !deletes && rule.ignores(change.Update) {
		return nil
	}
	if rule.ChangeLog {
		log := func(row change.Row, operation string) {
			r.fillOwn(l.binding, l.schema, row, operation, c.Time)
			batch.Changes = append(batch.Changes, change.Change{Op: change.Insert, Schema: l.schema, After: row, Offset: c.Offset, Time: c.Time})
		}
		if deletes {
			log(c.Before, "cascade_delete")
		} else {
			log(c.Before, "cascade_from")
			log(c.After, "cascade_to")
		}
		return nil
	}
	narrowToOrigin(&c, l.binding)
	if rule.SoftDelete && deletes {
		markDeleted(&c, batch.NewRow(len(c.Before)))
	} else if rule.SoftDelete {
		narrow(&c, deletedID, change.BoolValue(false))
	}
	if len(l.children) == 0 {
		batch.Changes = append(batch.Changes, c)
		return nil
	}
	for {
		if err := r.flush(ctx, batch); err != nil {
			return err
		}
		if found, err := r.cascadeThrough(ctx, l, &c, deletes); err != nil || !found {
			return err
		}
	}
}

// cascadeThrough changes some of the rows that a cascade reaches, one by one, and
// then their children. Changing them first ends a cycle of keys.
func (r *Router) cascadeThrough(ctx context.Context, l *lane, c *change.Change, deletes bool) (bool, error) {
	finder, ok := r.session.(sink.Finder)
	if !ok {
		return false, fault.Fix(fmt.Errorf("this sink cannot follow a cascade through %s into its children", l.Source), "leave the children out of source.tables")
	}
	batch := change.NewBatch()
	defer batch.Release()
	if err := finder.Find(ctx, c, batch); err != nil || len(batch.Changes) == 0 {
		return false, err
	}
	for i := range batch.Changes {
		found := &batch.Changes[i]
		found.Op, found.Before, found.After = change.Delete, found.After, nil
		if c.After != nil {
			found.Op, found.After = change.Update, batch.NewRow(len(c.After))
			for column, value := range c.After {
				if found.After[column] = found.Before[column]; !value.Equal(c.Before[column]) {
					found.After[column] = value
				}
			}
		}
	}
	for _, found := range slices.Clone(batch.Changes) {
		if deletes {
			found.After = nil
		}
		for _, edge := range l.children {
			next, acts := edge.key.Cascade(batch, edge.child.schema, edge.from, edge.to, found.Before, found.After)
			if !acts {
				continue
			}
			next.Match, next.Offset, next.Time = &change.ForeignKey{}, c.Offset, c.Time
			for _, column := range edge.to {
				next.Match.Columns = append(next.Match.Columns, edge.child.schema.Columns[column].ID)
			}
			if err := r.cascade(ctx, batch, edge.child, next); err != nil {
				return false, err
			}
		}
	}
	return true, r.flush(ctx, batch)
}

// flush writes what the batch holds so far, so that a lookup sees it.
func (r *Router) flush(ctx context.Context, batch *change.Batch) error {
	err := r.session.Write(ctx, batch)
	clear(batch.Changes)
	batch.Changes = batch.Changes[:0]
	return err
}

// narrow limits a cascade to the rows that hold value in one of our own columns.
func narrow(c *change.Change, id int, value change.Value) {
	at := c.Schema.FindID(id)
	c.Match.Columns, c.Before[at] = append(c.Match.Columns, id), value
	if c.After != nil {
		c.After[at] = value
	}
}

func narrowToOrigin(c *change.Change, b *binding) {
	if b.Settings.Merged {
		narrow(c, databaseID, change.TextValue(b.Source.Database))
		narrow(c, tableID, change.TextValue(b.Source.Name))
	}
}

// markDeleted turns a cascade that deletes into one that sets the flag.
func markDeleted(c *change.Change, after change.Row) {
	narrow(c, deletedID, change.BoolValue(false))
	copy(after, c.Before)
	after[c.Schema.FindID(deletedID)] = change.BoolValue(true)
	c.After = after
}

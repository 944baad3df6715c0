package route

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/transform"
)

// lane carries one table's rows to its target.
type lane struct {
	*binding
	bound *transform.Bound

	// The rest is derived from the definition that it was built for.
	definition *change.Schema
	// schema has the target's columns that this table fills: under the target's
	// names, with the types that the values have.
	schema *change.Schema
	// picks gives, for each column of schema before our own, its place in the output.
	picks []int
	// direct says that rows pass as they are.
	direct   bool
	children []link
}

func (r *Router) openLane(b *binding, bound *transform.Bound) {
	r.closeLane(b)
	b.lane = &lane{binding: b, bound: bound}
	r.lanes[bound.Output] = b.lane
	b.Retired = nil
	for _, column := range b.Shape.Columns {
		if bound.Output.FindID(column.ID) < 0 {
			b.Retired = append(b.Retired, column.ID)
		}
	}
}

func (r *Router) closeLane(b *binding) {
	if b.lane != nil {
		delete(r.lanes, b.lane.bound.Output)
		b.lane = nil
	}
}

// fit derives the lane's row layout from its target's definition. Shards with the
// same layout share one schema, so that the sink can batch their rows together.
func (l *lane) fit(definition *change.Schema, layouts map[string]*change.Schema) {
	output := l.bound.Output
	schema := definition.Clone()
	schema.Columns, schema.Key, l.picks = nil, nil, nil
	places := map[int]int{}
	for at, column := range output.Columns {
		places[l.targetID(column.ID)] = at
	}
	for _, column := range definition.Columns {
		if at, filled := places[column.ID]; filled {
			value := output.Columns[at]
			column.Type, column.Precision, column.Scale, column.Encoding = value.Type, value.Precision, value.Scale, value.Encoding
			l.picks = append(l.picks, at)
		} else if column.ID < databaseID {
			continue
		}
		schema.Columns = append(schema.Columns, column)
	}
	for _, column := range definition.Key {
		schema.Key = append(schema.Key, schema.FindID(definition.Columns[column].ID))
	}
	layout := checkpoint.Encode(schema)
	if layouts[layout] == nil {
		if layouts[layout] = schema; layout == checkpoint.Encode(definition) {
			layouts[layout] = definition
		}
	}
	l.definition, l.schema = definition, layouts[layout]
	l.direct = len(l.picks) == len(output.Columns) && len(l.picks) == len(schema.Columns) && slices.IsSorted(l.picks) && !l.Settings.DML.retains()
}

// Write hands a batch to the sink in the target's terms.
func (r *Router) Write(ctx context.Context, batch *change.Batch) error {
	changes := batch.Changes
	batch.Changes = r.spare[:0]
	var l *lane
	var last *change.Schema
	for i := range changes {
		c := &changes[i]
		if c.Schema != last {
			if l, last = r.lanes[c.Schema], c.Schema; l == nil && !r.drops(c.Schema.Table) {
				return fmt.Errorf("the source sent rows of %s without its schema", c.Schema.Table)
			}
		}
		switch {
		case l == nil || l.Stale:
		case c.Op == change.Cascade:
			if err := r.cascade(ctx, batch, l, l.match(batch, c)); err != nil {
				return err
			}
		case l.direct:
			c.Schema = l.schema
			batch.Changes = append(batch.Changes, *c)
		default:
			r.applyRules(batch, l, c)
		}
	}
	clear(changes)
	r.spare = changes
	return r.session.Write(ctx, batch)
}

// drops reports whether a table's rows rightly go nowhere.
func (r *Router) drops(table change.TableName) bool {
	b := r.bindings[table]
	return b != nil && (b.Ignored || b.Stale)
}

// applyRules adds what the lane's DML rule makes of a change.
func (r *Router) applyRules(batch *change.Batch, l *lane, c *change.Change) {
	rule := &l.Settings.DML
	// During a copy an insert or an update stands in for the row that was read.
	if rule.ignores(c.Op) && (l.Copy == "" || c.Op == change.Delete) {
		return
	}
	add := func(op change.Op, before, after change.Row) {
		batch.Changes = append(batch.Changes, change.Change{
			Op: op, Part: c.Part, Origin: c.Origin, Schema: l.schema, Before: before, After: after, Offset: c.Offset, Time: c.Time,
		})
	}
	row := func(values change.Row, op change.Op) change.Row {
		if values == nil {
			return nil
		}
		row := l.pick(batch, values)
		r.fillOwn(l.binding, l.schema, row, op.String(), c.Time)
		return row
	}
	moved := c.Op == change.Update && slices.ContainsFunc(c.Schema.Key, func(i int) bool { return !c.Before[i].Equal(c.After[i]) })
	switch {
	case !rule.ChangeLog && !rule.SoftDelete:
		add(c.Op, row(c.Before, c.Op), row(c.After, c.Op))
	case moved || c.Op == change.Update && len(c.Schema.Key) == 0:
		add(change.Insert, nil, row(c.Before, change.Delete))
		add(change.Insert, nil, row(c.After, change.Insert))
	case c.Op == change.Copy:
		add(change.Copy, nil, row(c.After, c.Op))
	default:
		add(change.Insert, nil, row(c.Image(), c.Op))
	}
}

// pick lays an output row out as the lane's schema, with our own columns NULL.
func (l *lane) pick(batch *change.Batch, values change.Row) change.Row {
	row := batch.NewRow(len(l.schema.Columns))
	for i, at := range l.picks {
		row[i] = values[at]
	}
	return row
}

// fillOwn sets our own columns, which end every row.
func (r *Router) fillOwn(b *binding, schema *change.Schema, row change.Row, operation string, micros int64) {
	for i := len(row) - 1; i >= 0 && schema.Columns[i].ID >= databaseID; i-- {
		switch schema.Columns[i].ID {
		case databaseID:
			row[i] = change.TextValue(b.Source.Database)
		case tableID:
			row[i] = change.TextValue(b.Source.Name)
		case generationID:
			row[i] = change.IntValue(b.Generation)
		case deletedID:
			row[i] = change.BoolValue(operation == change.Delete.String())
		case sequenceID:
			r.sequence++
			row[i] = change.IntValue(r.sequence)
		case operationID:
			row[i] = change.TextValue(operation)
		case timeID:
			at := time.Now()
			if micros != 0 {
				at = time.UnixMicro(micros)
			}
			row[i] = change.CalendarOf(at.UTC()).Value()
		}
	}
}

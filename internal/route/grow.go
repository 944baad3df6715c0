package route

import (
	"context"

	"millrace/internal/change"
)

// Grow gives the tables that a DDL has declared the fields that their processors
// have learned since they were last written. Old rows hold NULL there, as they lacked
// those keys, so nothing is copied again.
func (r *Router) Grow(ctx context.Context, declared *change.DDL) error {
	p := r.newPlan(&change.DDL{})
	for _, c := range declared.Tables {
		if c.Action != change.Declare {
			continue
		}
		b := r.bindings[c.After.Table]
		if b == nil || b.lane == nil || b.Stale || b.Ignored {
			continue
		}
		old, shape, bound := b.Shape, b.Shape.Clone(), b.lane.bound
		for _, column := range bound.Output.Columns {
			switch at := shape.FindID(column.ID); {
			case !column.Computed:
			case at < 0:
				shape.Columns, p.touched[b] = append(shape.Columns, column), true
			case column.Type == change.Decimal && shape.Columns[at].Type != change.Decimal:
				shape.Columns[at], p.touched[b] = column, true
			}
		}
		if !p.touched[b] {
			continue
		}
		if b.Shape = shape; b.Settings.Merged {
			p.mapShard(b, old)
		}
		p.openLane(b, bound)
		r.log.Info("the records have new or wider fields", "table", b.Target.String(), "added", shape.Names()[len(old.Columns):])
		if err := p.redefine(b.Target); err != nil {
			return err
		}
	}
	if len(p.touched) == 0 {
		return nil
	}
	if err := p.finish(); err != nil {
		return err
	}
	return p.execute(ctx)
}

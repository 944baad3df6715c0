package route

import (
	"millrace/internal/change"
	"millrace/source"
)

// copiedKey is set once some table's copy has ended.
const copiedKey = "copied"

// beginCopy starts a table from nothing. The sink rebuilds a table that is a plain
// copy. One that also holds other rows is written over instead.
func (p *plan) beginCopy(c change.TableChange) error {
	bound, err := p.chain.Bind(c.After)
	if err != nil {
		return err
	}
	b := p.bindings[c.After.Table]
	now := p.settingsFor(c.After.Table, bound)
	if b != nil && (b.Ignored || now.Route != b.Settings.Route) {
		p.detach(b) // what it wrote under the old route stays there
		b = nil
	}
	fresh := b == nil
	if fresh {
		if b, err = p.attach(c.After, bound); err != nil {
			return err
		}
	}
	edited := !now.sameRows(b.Settings)
	if edited {
		// No row written under the old settings may stay: it could be unmasked.
		for _, shard := range p.sourcesOf(b.Target) {
			if shard != b && !shard.Settings.sameRows(now) && (!b.Settings.Merged || !now.Merged || !shard.Settings.sameTarget(now)) {
				p.detach(shard)
			}
		}
		b.Held, b.Kept = false, false
	}
	if old := b.Shape; !fresh {
		if b.Shape = bound.Output; b.Held {
			b.Shape = evolve(old, bound.Output, bound.Output, nil)
		}
		if !b.Settings.Merged {
			old = nil
		}
		if b.Settings = now; now.Merged {
			p.mapShard(b, old)
		}
	}
	p.openLane(b, bound)
	b.Stale, b.Deselected, b.Left, p.touched[b] = false, false, nil, true
	delete(p.stored, source.RecopyKey(b.Source))
	b.Generation++

	before := p.targets[b.Target]
	shared := len(p.sourcesOf(b.Target)) > 1
	keyed := len(b.Shape.Key) > 0
	interrupted := b.Copy == rebuild && !p.config.KeepsExisting
	if before != nil && (shared || !edited && !interrupted && (b.Settings.DML.ChangeLog || keyed && (p.keepsRows(b) || b.Settings.Merged))) {
		b.Copy = overlay
		if fresh {
			b.Swept = b.Generation
		} else if !b.Settings.DML.ChangeLog && (edited || !keyed) {
			p.erase(b)
		}
		return p.redefine(b.Target)
	}
	b.Copy, b.Swept = rebuild, b.Generation
	after, err := p.define(b.Target, []*binding{b})
	if err != nil {
		return err
	}
	// A sink may put work off to the end of a large copy, which then holds up every
	// table. That suits the copies that a pipeline starts with, and no later ones.
	if p.stored[copiedKey] != "" {
		c.Rows = 0
	}
	p.emit(change.TableChange{Action: change.BeginCopy, Before: before, After: after, Rows: c.Rows})
	return nil
}

// sameTarget reports whether two shards' settings give a table the same own columns.
func (s settings) sameTarget(other settings) bool {
	s.Processors = other.Processors
	return s.sameRows(other)
}

func (p *plan) endCopy(table change.TableName) {
	b := p.bindings[table]
	if b == nil || b.Stale || b.Copy == "" {
		return
	}
	if b.Copy == rebuild {
		p.tables = append(p.tables, change.TableChange{Action: change.EndCopy, After: p.targets[b.Target]})
	}
	for ; b.Swept < b.Generation; b.Swept++ {
		if b.Settings.sweeps() && !b.Kept {
			p.purge(b, "", b.Swept)
		}
	}
	b.Copy, p.touched[b], p.marks[copiedKey] = "", true, "true"
}

const anyGeneration = -1

// purge removes a table's rows from a target that cannot be truncated: it deletes
// or marks them, or notes the event in a change log.
func (p *plan) purge(b *binding, event string, generation int64) {
	definition := p.targets[b.Target]
	if b.Settings.DML.ChangeLog {
		own := &change.Schema{Table: b.Target, Columns: ownColumns(b.Settings)}
		own.Key = []int{own.FindID(sequenceID)}
		row := make(change.Row, len(own.Columns))
		p.fillOwn(b, own, row, event, 0)
		p.rows = append(p.rows, change.Change{Op: change.Insert, Schema: own, After: row})
		return
	}
	c := rowsOf(b, definition)
	if generation != anyGeneration {
		narrow(&c, generationID, change.IntValue(generation))
	}
	if b.Settings.DML.SoftDelete {
		markDeleted(&c, make(change.Row, len(c.Before)))
	}
	p.rows = append(p.rows, c)
}

// erase deletes a shard's rows, whatever its rules.
func (p *plan) erase(b *binding) { p.rows = append(p.rows, rowsOf(b, p.targets[b.Target])) }

// rowsOf returns a cascade that deletes every row which a table has written.
func rowsOf(b *binding, definition *change.Schema) change.Change {
	c := change.Change{Op: change.Cascade, Schema: definition, Before: make(change.Row, len(definition.Columns)), Match: &change.ForeignKey{}}
	narrowToOrigin(&c, b)
	return c
}

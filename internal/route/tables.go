package route

import (
	"errors"
	"fmt"
	"slices"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
	"millrace/transform"
)

// attach makes a new binding, and room for it on the target.
func (p *plan) attach(table *change.Schema, bound *transform.Bound) (*binding, error) {
	b := &binding{Source: table.Table, Settings: p.settingsFor(table.Table, bound), Shape: bound.Output}
	b.Target = b.Settings.Route
	shards := p.sourcesOf(b.Target)
	if len(shards) > 0 && b.Settings.Merged && shards[0].Settings.Merged {
		if checkpoint.Encode(shards[0].Settings.DML) != checkpoint.Encode(b.Settings.DML) {
			return nil, fault.Fix(fmt.Errorf("%s and %s are merged into %s under different dml rules", shards[0].Source, b.Source, b.Target), "give all shards one rule")
		}
	} else if err := p.vacate(b, b.Target); err != nil {
		return nil, err
	}
	p.bindings[b.Source], p.touched[b] = b, true
	if b.Settings.Merged {
		p.mapShard(b, nil)
	}
	p.openLane(b, bound)
	return b, nil
}

// detach forgets a binding. Its target stays.
func (p *plan) detach(b *binding) {
	p.closeLane(b)
	delete(p.bindings, b.Source)
	p.marks[bindingPrefix+b.Source.Key()], p.touched[b] = "", true
}

// declare takes up a table where the last run left it, or starts it with no copy.
func (p *plan) declare(table *change.Schema) error {
	b := p.bindings[table.Table]
	if b != nil && b.Deselected { // it has missed changes
		b.Deselected = false
		p.requestCopy(b)
	}
	if b != nil && !b.Stale && p.stored[source.RecopyKey(b.Source)] != "" {
		b.Stale, p.touched[b] = true, true
	}
	if b != nil && (b.Stale || b.Ignored) {
		return nil
	}
	bound, err := p.chain.Bind(table)
	if err != nil {
		return fault.Fix(err, "if the file is written for a later version of %s, run `millrace recopy` on that table", table.Table)
	}
	if b == nil {
		if b, err = p.attach(table, bound); err != nil {
			return err
		}
		return p.redefine(b.Target)
	}
	p.openLane(b, bound)
	now := p.settingsFor(b.Source, bound)
	if now.Route == b.Settings.Route && now.sameRows(b.Settings) {
		if p.sourcesOf(b.Target)[0] == b {
			p.tables = append(p.tables, change.TableChange{Action: change.Declare, After: p.targets[b.Target]})
		}
		return nil
	}
	switch {
	case p.onEdit == RecopyOnEdit:
		p.requestCopy(b)
		return nil
	case p.onEdit == AcceptEdit && now.Merged == b.Settings.Merged && now.DML.ChangeLog == b.Settings.DML.ChangeLog && (!now.Merged || now.Route == b.Settings.Route):
		return p.acceptEdit(b, bound, now)
	}
	return fault.Fix(fmt.Errorf("the pipeline file has changed the processors, the route or the dml rule of %s, so %s would mix old rows with new", b.Source, b.Target),
		"run with --recopy to write the table again, or with --accept-change to keep the old rows as they are (not for a change of merging or change_log)")
}

func (p *plan) acceptEdit(b *binding, bound *transform.Bound, now settings) error {
	if now.Route != b.Settings.Route {
		if err := p.vacate(b, now.Route); err != nil {
			return err
		}
		p.renameTarget(b.Target, now.Route)
	}
	old := b.Shape
	b.Settings, b.Kept, p.touched[b] = now, b.Kept || b.Settings.DML.retains(), true
	b.Shape = bound.Output
	if b.Settings.Merged {
		p.mapShard(b, old)
	}
	return p.redefine(b.Target)
}

func (p *plan) create(c change.TableChange) error {
	if old := p.bindings[c.After.Table]; old != nil {
		p.detach(old) // its drop was not seen, as the table was not selected then
	}
	ignored, err := p.ignoredKinds(c.After.Table, c)
	if err != nil {
		return err
	}
	if len(ignored) > 0 {
		b := &binding{Source: c.After.Table, Shape: c.After, Ignored: true}
		p.bindings[b.Source], p.touched[b] = b, true
		return nil
	}
	bound, err := p.chain.Bind(c.After)
	if err != nil {
		return err
	}
	b, err := p.attach(c.After, bound)
	if err != nil {
		return err
	}
	return p.redefine(b.Target)
}

func (p *plan) alter(c change.TableChange) error {
	b := p.bindings[c.Before.Table]
	if b != nil && b.Ignored {
		p.rebind(b, c.After.Table)
		return nil
	}
	before, beforeErr := p.chain.Bind(c.Before)
	after, afterErr := p.chain.Bind(c.After)
	// An operator who asks for a copy vouches that the file fits the table as it is now.
	vouched := p.stored[source.RecopyKey(c.Before.Table)] == source.Requested
	if !vouched && beforeErr == nil {
		if err := p.checkProcessors(c, before, after, afterErr); err != nil {
			return err
		}
	}
	if b == nil {
		return nil // still waiting for its first copy
	}
	ignored, err := p.ignoredKinds(b.Source, ownPart(c))
	if err != nil {
		return err
	}
	if err := errors.Join(beforeErr, afterErr); err != nil && b.Stale {
		return p.rename(b, c.After.Table, ignored)
	} else if err != nil {
		return err
	}
	if err := p.rename(b, c.After.Table, ignored); err != nil || p.bindings[b.Source] != b {
		return err
	}
	ignored = slices.DeleteFunc(ignored, func(kind ddl.Kind) bool { return kind == ddl.RenameTable })
	old := b.Shape
	b.Held = b.Held || len(ignored) > 0
	b.Kept = b.Kept || slices.Contains(ignored, ddl.DropColumn) || slices.Contains(ignored, ddl.Partition)
	if b.Shape = after.Output; b.Held {
		b.Shape = evolve(old, before.Output, after.Output, ignored)
	}
	p.openLane(b, after)

	kinds := slices.DeleteFunc(ddl.KindsOf(ownPart(c)), func(kind ddl.Kind) bool { return kind == ddl.RenameTable })
	allIgnored := len(ignored) > 0 && len(ignored) == len(kinds) && !slices.Contains(ignored, ddl.ModifyColumn)
	repeatable := (!c.Unrepeatable || allIgnored) && !rewritesComputed(c.Before, c.After, after.Output, after.FilterInputs) && !p.losesValues(b, old)
	if b.Settings.Merged {
		repeatable = p.mapShard(b, old) && repeatable
	}
	if !repeatable && !b.Settings.DML.ChangeLog && !b.Stale {
		if err := p.checkOverlay(b, c.Unrepeatable && slices.Contains(kinds, ddl.Partition) && !slices.Contains(ignored, ddl.Partition)); err != nil {
			return err
		}
		p.requestCopy(b)
	}
	if b.Stale {
		return nil
	}
	return p.redefine(b.Target)
}

// checkProcessors stops at a DDL after which the processors would act on other data.
func (p *plan) checkProcessors(c change.TableChange, before, after *transform.Bound, afterErr error) error {
	if afterErr != nil {
		return fault.Fix(fmt.Errorf("after %s at %s: %w", brief(p.ddl.Statement), p.ddl.At, afterErr),
			"edit the processor to fit the table as it is now, then run `millrace recopy` on %s", c.Before.Table)
	}
	if before.Fingerprint != after.Fingerprint || uncovers(c.Before, before.Output, after.Output) {
		return fault.Fix(fmt.Errorf("after %s at %s, the processors of %s would no longer act on the same data", brief(p.ddl.Statement), p.ddl.At, c.Before.Table),
			"make their `tables` name the old and the new table; or edit them to fit the tables as they are now, and run `millrace recopy` on %s", c.Before.Table)
	}
	return nil
}

// ownPart leaves out of a change what foreign keys take over from a parent that was
// renamed, so that no rule for the child applies to it.
func ownPart(c change.TableChange) change.TableChange {
	keys := slices.Clone(c.Before.ForeignKeys())
	for i, key := range keys {
		for _, now := range c.After.ForeignKeys() {
			if now.Name == key.Name {
				keys[i].Parent, keys[i].ParentColumns = now.Parent, now.ParentColumns
			}
		}
	}
	if len(keys) > 0 {
		c.Before = c.Before.Clone()
		c.Before.SQL = new(*c.Before.SQL)
		c.Before.SQL.ForeignKeys = keys
	}
	return c
}

// losesValues reports whether the shape gained a column that the target cannot
// fill for old rows by itself: the source computes it, and the target will not.
func (p *plan) losesValues(b *binding, old *change.Schema) bool {
	loose := b.Held || p.retains(b) || b.Settings.Processors != ""
	return slices.ContainsFunc(b.Shape.Columns, func(column change.Column) bool {
		was := old.FindID(column.ID)
		computed := column.SQL != nil && (column.SQL.Generated != "" || was < 0 && defaultOf(column) != "" && !hasLiteralDefault(&column))
		return was < 0 && column.Computed || loose && computed && (was < 0 || old.Columns[was].SQL == nil || old.Columns[was].SQL.Generated != column.SQL.Generated)
	})
}

// checkOverlay stops a copy that nobody asked for, where it cannot tell the rows
// that the target is meant to keep from those that the source has removed.
func (p *plan) checkOverlay(b *binding, removesRows bool) error {
	var problem, fix string
	switch {
	case !p.keepsRows(b) || p.stored.Skips(p.ddl.At):
		return nil
	case len(b.Shape.Key) == 0:
		problem, fix = "it has no key, so the rows that only the target holds would go", "save those rows elsewhere, then run `millrace skip-ddl` to let the copy go ahead"
	case removesRows && !b.Settings.DML.ignores(change.Delete) && (b.Kept || !b.Settings.sweeps()):
		problem, fix = "the rows that the source removed cannot be told from those that the target keeps",
			"if the target holds only the source's rows, remove `existing: keep`; else delete the rows there yourself and run `millrace skip-ddl`"
	default:
		return nil
	}
	return checkpoint.Skippable(fault.Fix(fmt.Errorf("after %s at %s, %s must be copied again, but %s", brief(p.ddl.Statement), p.ddl.At, b.Source, problem), "%s", fix), p.ddl.At)
}

// keepsRows reports whether a copy must leave rows that the source does not have.
func (p *plan) keepsRows(b *binding) bool {
	return b.Kept || b.Settings.DML.retains() || p.config.KeepsExisting
}

// rebind files a binding under its table's new name.
func (p *plan) rebind(b *binding, name change.TableName) {
	delete(p.bindings, b.Source)
	p.marks[bindingPrefix+b.Source.Key()] = ""
	b.Source = name
	p.bindings[name], p.touched[b] = b, true
}

// rename follows a table to its new name, which may be the old one.
func (p *plan) rename(b *binding, name change.TableName, ignored []ddl.Kind) error {
	p.touched[b] = true
	if name == b.Source {
		return nil
	}
	if other := p.bindings[name]; other != nil {
		p.detach(other)
	}
	now := p.settingsFor(name, &transform.Bound{Fingerprint: b.Settings.Processors})
	if b.Settings.Merged || !now.sameRows(b.Settings) {
		// Its rows name their origin, or follow other rules now: it leaves as if
		// dropped, and is copied under its new name.
		err := p.leave(b, slices.Contains(ignored, ddl.RenameTable), false)
		p.marks[source.RecopyKey(name)], p.recopy = automatic, true
		return err
	}
	if now.Route != b.Target && !slices.Contains(ignored, ddl.RenameTable) {
		if err := p.vacate(b, now.Route); err != nil {
			return err
		}
		p.renameTarget(b.Target, now.Route)
	}
	b.Settings = now
	p.rebind(b, name)
	return nil
}

// remove handles Truncate and Drop.
func (p *plan) remove(c change.TableChange) error {
	b := p.bindings[c.Before.Table]
	if b == nil {
		return nil
	}
	switch {
	case b.Ignored && c.Action == change.Drop:
		p.detach(b)
		return nil
	case b.Ignored:
		return nil
	case c.Deselected:
		b.Stale, b.Deselected, p.touched[b] = true, true, true
		return nil
	}
	ignored, err := p.ignoredKinds(b.Source, c)
	if err != nil {
		return err
	}
	keep := len(ignored) > 0
	if c.Action == change.Drop {
		return p.leave(b, keep, c.DropsDatabase)
	}
	if bound, err := p.chain.Bind(c.After); err == nil {
		p.openLane(b, bound)
	}
	switch {
	case keep:
		b.Kept, p.touched[b] = true, true
		if !b.Stale {
			return p.redefine(b.Target)
		}
	case b.Settings.Merged || b.Settings.DML.SoftDelete || b.Settings.DML.ChangeLog:
		p.purge(b, "truncate", anyGeneration)
	default:
		p.emit(change.TableChange{Action: change.Truncate, Before: p.targets[b.Target], After: p.targets[b.Target]})
	}
	return nil
}

// leave ends a binding. Its rows go too, unless they are to be kept or are history.
func (p *plan) leave(b *binding, keep, withDatabase bool) error {
	history := b.Settings.DML.SoftDelete || b.Settings.DML.ChangeLog
	if !keep && (history || b.Settings.Merged) {
		p.purge(b, "drop", anyGeneration)
	}
	p.detach(b)
	others := p.sourcesOf(b.Target)
	for _, other := range others {
		other.Kept, p.touched[other] = other.Kept || keep, true
	}
	switch {
	case keep || history:
	case len(others) > 0:
		return p.redefine(b.Target)
	default:
		p.emit(change.TableChange{Action: change.Drop, Before: p.targets[b.Target], DropsDatabase: withDatabase})
	}
	return nil
}

package route

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
)

// plan gathers what one DDL of the source means for the target.
type plan struct {
	*Router
	ddl     *change.DDL
	tables  []change.TableChange // for the sink
	rows    []change.Change      // cascades that remove or mark rows
	marks   checkpoint.Entries
	touched map[*binding]bool
	// outcomes says what was done, for the record.
	outcomes []string
	recopy   bool
}

func (r *Router) newPlan(statement *change.DDL) *plan {
	return &plan{Router: r, ddl: statement, marks: checkpoint.Entries{}, touched: map[*binding]bool{}}
}

// Alter carries a DDL of the source over to the target. It returns ErrRecopy after
// it has committed a request to copy a table again.
func (r *Router) Alter(ctx context.Context, statement *change.DDL, update checkpoint.Entries) error {
	p := r.newPlan(statement)
	p.marks.Merge(update)
	if err := p.build(); err != nil {
		return err
	}
	p.record()
	if err := p.execute(ctx); err != nil {
		return err
	}
	if p.recopy {
		return ErrRecopy
	}
	return nil
}

func (p *plan) build() error {
	for _, c := range p.ddl.Tables {
		var err error
		switch c.Action {
		case change.Declare:
			err = p.declare(c.After)
		case change.Create:
			err = p.create(c)
		case change.Alter:
			err = p.alter(c)
		case change.Truncate, change.Drop:
			err = p.remove(c)
		case change.BeginCopy:
			err = p.beginCopy(c)
		case change.EndCopy:
			p.endCopy(c.After.Table)
		}
		if err != nil {
			return err
		}
	}
	return p.finish()
}

// finish brings foreign keys in line with their parents, and stores what changed.
func (p *plan) finish() error {
	parents := map[change.TableName]bool{}
	for b := range p.touched {
		parents[b.Source] = true
	}
	for _, child := range p.bindingsWhere(func(b *binding) bool {
		return b.lane != nil && !b.Stale && !b.Ignored &&
			slices.ContainsFunc(b.Shape.ForeignKeys(), func(key change.ForeignKey) bool { return parents[key.Parent] || p.touched[b] })
	}) {
		if err := p.redefine(child.Target); err != nil {
			return err
		}
	}
	for b := range p.touched {
		if p.bindings[b.Source] == b {
			p.marks[bindingPrefix+b.Source.Key()] = checkpoint.Encode(b)
		}
	}
	if problems := p.linkLanes(); len(problems) > 0 {
		return problems[0]
	}
	return nil
}

func (p *plan) execute(ctx context.Context) error {
	batch := change.NewBatch()
	defer batch.Release()
	if batch.Changes = append(batch.Changes, p.rows...); len(p.rows) > 0 {
		if err := p.session.Write(ctx, batch); err != nil {
			return err
		}
	}
	if len(p.tables) == 0 {
		return p.Commit(ctx, p.marks)
	}
	// Rows that go before a DDL are removals, which a replay may repeat.
	if len(p.rows) > 0 {
		if err := p.Commit(ctx, checkpoint.Entries{}); err != nil {
			return err
		}
	}
	return p.session.Alter(ctx, &change.DDL{Statement: p.ddl.Statement, At: p.ddl.At, Tables: p.tables}, p.marks)
}

// ignoredKinds applies the DDL rules to a change.
func (p *plan) ignoredKinds(table change.TableName, c change.TableChange) ([]ddl.Kind, error) {
	var ignored []ddl.Kind
	for _, kind := range ddl.KindsOf(c) {
		rule := p.config.DDL.For(table, kind)
		switch {
		case rule == ddl.Fail && !p.stored.Skips(p.ddl.At):
			return nil, checkpoint.Skippable(fault.Fix(fmt.Errorf("the ddl rule for %s on %s is fail, at %s: %s", kind, table, p.ddl.At, brief(p.ddl.Statement)),
				"change the rule, or run `millrace skip-ddl` to ignore this statement"), p.ddl.At)
		case rule == ddl.Alert:
			p.log.Warn("ddl alert: not applied to the target", "kind", kind, "table", table.String(), "statement", brief(p.ddl.Statement))
		}
		if rule != ddl.Apply {
			ignored = append(ignored, kind)
		}
		p.outcomes = append(p.outcomes, fmt.Sprintf("%s %s: %s", kind, table, outcomeOf[rule]))
	}
	return ignored, nil
}

var outcomeOf = map[ddl.Rule]string{ddl.Apply: "applied", ddl.Ignore: "ignored", ddl.Alert: "ignored, with an alert", ddl.Fail: "skipped"}

// redefine gives a target the definition that its sources call for now.
func (p *plan) redefine(target change.TableName) error {
	sources := p.sourcesOf(target)
	after, err := p.define(target, sources)
	if err != nil {
		return err
	}
	switch before := p.targets[target]; {
	case before == nil:
		p.emit(change.TableChange{Action: change.Create, After: after})
	case checkpoint.Encode(before) != checkpoint.Encode(after):
		p.emit(change.TableChange{Action: change.Alter, Before: before, After: after})
	}
	return nil
}

// emit hands a change to the sink, and notes the definition that results.
func (p *plan) emit(c change.TableChange) {
	p.tables = append(p.tables, c)
	if c.Before != nil {
		delete(p.targets, c.Before.Table)
		p.marks[targetPrefix+c.Before.Table.Key()] = ""
	}
	if c.After != nil {
		p.targets[c.After.Table] = c.After
		p.marks[targetPrefix+c.After.Table.Key()] = checkpoint.Encode(c.After)
	}
}

// renameTarget moves a target, with the tables that write to it.
func (p *plan) renameTarget(from, to change.TableName) {
	for _, b := range p.sourcesOf(from) {
		b.Target, p.touched[b] = to, true
	}
	renamed := p.targets[from].Clone()
	renamed.Table = to
	p.emit(change.TableChange{Action: change.Alter, Before: p.targets[from], After: renamed})
}

// vacate makes a name free for b, by renaming aside a table that a rule kept.
func (p *plan) vacate(b *binding, target change.TableName) error {
	if p.targets[target] == nil {
		return nil
	}
	for _, other := range p.sourcesOf(target) {
		if other.Settings.Route == target {
			return fault.Fix(fmt.Errorf("%s and %s are both routed to %s", other.Source, b.Source, target),
				"route them apart, or merge them by setting `origin: true` on the route and running with --recopy")
		}
	}
	aside := target
	for stamp := time.Now().UTC(); p.targets[aside] != nil; stamp = stamp.Add(time.Second) {
		name := []rune(target.Name)
		aside.Name = string(name[:min(len(name), 48)]) + stamp.Format("_20060102_150405")
	}
	p.log.Warn("a table that a rule kept is renamed aside", "table", target.String(), "to", aside.String())
	p.outcomes = append(p.outcomes, fmt.Sprintf("%s renamed aside to %s", target, aside))
	p.renameTarget(target, aside)
	return nil
}

// automatic is the value of a request for a copy that no operator made.
const automatic = "automatic"

// requestCopy has the source read a table again.
func (p *plan) requestCopy(b *binding) {
	b.Stale, p.touched[b], p.recopy = true, true, true
	p.marks[source.RecopyKey(b.Source)] = automatic
	p.outcomes = append(p.outcomes, fmt.Sprintf("%s is copied again", b.Source))
}

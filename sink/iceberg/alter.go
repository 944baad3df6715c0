package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
)

// outcome is what a whole DDL makes of one name. Tables may trade names within a
// DDL, so only outcomes are carried out, and never the steps to them.
type outcome struct {
	name change.TableName
	// after is nil if the name is left free.
	after *change.Schema
	// origin names the table that it stems from, which had the definition before.
	// A new table has none.
	origin change.TableName
	before *change.Schema

	altered, emptied bool
	// replaces says that the name had another table. rebuilds and ends mark a copy.
	replaces, rebuilds, ends bool
}

func (s *session) outcomes(ddl *change.DDL) ([]*outcome, error) {
	var all []*outcome
	byName := map[change.TableName]*outcome{}
	find := func(definition *change.Schema, exists bool) (*outcome, error) {
		name, err := s.config.nameOf(definition.Table)
		if byName[name] == nil {
			o := &outcome{name: name}
			if _, known := s.ledger.Tables[name.Key()]; known && exists {
				o.origin, o.before, o.after = name, definition, definition
			}
			all, byName[name] = append(all, o), o
		}
		return byName[name], err
	}
	for _, c := range ddl.Tables {
		var was outcome
		if c.Before != nil {
			o, err := find(c.Before, true)
			if err != nil {
				return nil, err
			}
			was, *o = *o, outcome{name: o.name, replaces: true}
		}
		if c.After == nil {
			continue
		}
		o, err := find(c.After, c.Action != change.BeginCopy && c.Before == nil)
		if err != nil {
			return nil, err
		}
		if t := s.tables[o.name]; c.Before == nil && (o.after != nil && o.after.Table != c.After.Table || t != nil && t.definition.Table != c.After.Table) {
			return nil, errOneTable
		}
		if c.Before != nil {
			was.replaces, was.name = was.replaces || o.replaces && was.name != o.name, o.name
			*o = was
		}
		switch o.after = c.After; c.Action {
		case change.Alter, change.Create: // another member of a group may have created it
			o.altered = true
		case change.Truncate:
			o.emptied = true
		case change.BeginCopy:
			o.rebuilds, o.origin, o.before = true, change.TableName{}, nil
		case change.EndCopy:
			o.ends = true
		}
	}
	return all, nil
}

func (s *session) Alter(ctx context.Context, ddl *change.DDL, update checkpoint.Entries) error {
	repeatable := !slices.ContainsFunc(ddl.Tables, func(c change.TableChange) bool {
		return c.Action != change.Declare && c.Action != change.Create && c.Action != change.Alter
	})
	var next map[change.TableName]*target
	err := s.decide(ctx, update, repeatable, func() (proposals []*proposal, _ error) {
		outcomes, err := s.outcomes(ddl)
		if err != nil {
			return nil, err
		}
		next = map[change.TableName]*target{}
		for _, o := range outcomes {
			t, p, err := s.plan(ctx, o)
			if err != nil {
				return nil, inTable(o.name, err)
			}
			for name, other := range next {
				if t != nil && other != nil && t.version.uuid() == other.version.uuid() {
					return nil, inTable(o.name, errAlias(name.String()))
				}
			}
			next[o.name], proposals = t, append(proposals, p)
		}
		return proposals, nil
	})
	if err != nil {
		return err
	}
	for name, t := range next {
		old := s.tables[name]
		if delete(s.tables, name); t != nil {
			s.tables[name] = t
		}
		if old != nil && !t.inherit(old) {
			old.unload()
		}
	}
	return nil
}

// inherit keeps the indexes of a table whose layout a DDL has left as it was.
func (t *target) inherit(old *target) bool {
	if t == nil || t.rows != nil || old.rows == nil || t.version.uuid() != old.version.uuid() || t.schema.ID != old.schema.ID ||
		t.partitions.spec.ID() != old.partitions.spec.ID() || !slices.Equal(t.layout.Schema.Key, old.layout.Schema.Key) ||
		listOf(t.version.SnapshotByName(t.branch())) != old.contents.list {
		return false
	}
	t.rows, t.contents, t.partitions, t.layout = old.rows, old.contents, old.partitions, old.layout
	return true
}

// plan returns the target that an outcome leaves, if any, and the proposal that it needs, if any.
func (s *session) plan(ctx context.Context, o *outcome) (*target, *proposal, error) {
	stored, known := s.ledger.Tables[o.name.Key()]
	switch {
	case o.after == nil && !known:
		return nil, nil, nil
	case o.after == nil:
		return nil, &proposal{intent: intent{Table: o.name, UUID: stored.UUID, Drop: true}, target: &target{}}, nil
	case o.before == nil:
		return s.planNew(ctx, o)
	}
	origin, err := s.known(ctx, o.origin, o.after)
	if err != nil {
		return nil, nil, err
	}
	if !o.altered && !o.emptied && (!o.ends || origin.copy == nil) {
		return origin, nil, origin.bind(origin.version.Metadata)
	}
	schema, spec, err := origin.shape(origin.version.Metadata)
	if err != nil {
		return nil, nil, err
	}
	e, err := evolve(schema, o.before, o.after)
	if err != nil {
		return nil, nil, err
	}
	t, fields, by := origin, e.fields(), partitionsOf(spec, e.names())
	began, masks := time.Now().UTC(), o.after.Retains && slices.ContainsFunc(o.after.Columns, func(c change.Column) bool {
		was := o.before.FindID(c.ID)
		return c.Computed && was >= 0 && !o.before.Columns[was].Computed
	})
	rewrite := e.rewrite || o.emptied || masks || o.origin != o.name || len(by) != spec.NumFields()
	if o.origin != o.name {
		if t, by, err = s.destination(ctx, o, fields, by); err != nil {
			return nil, nil, err
		}
		if t.inhabited() && !known {
			return nil, nil, fault.Fix(fmt.Errorf("%s is to be renamed to it, and it already has rows from elsewhere", o.origin), "drop it, or route the table to another name")
		}
		fields = inherited(fields, t.version.CurrentSchema())
	}
	source := &target{version: origin.version, copy: origin.copy}
	p, m, err := t.reshape(fields, by, rewrite, o.ends)
	switch {
	case err != nil:
	case rewrite && o.emptied:
		err = s.replace(ctx, p, m, nil)
	case rewrite:
		defer source.unload()
		if err = source.open(ctx, s.writer); err == nil {
			err = s.replace(ctx, p, m, func() error { return e.fill(ctx, source.rows, t.rows) })
		}
	case o.ends && source.copy != nil:
		if err = t.load(ctx, s.writer, listOf(t.version.SnapshotByName(copyBranch))); err == nil {
			err = s.stageWhole(ctx, p, m)
		}
	case len(p.Updates) == 0:
		p = nil
	}
	if err == nil && masks {
		p.Purge = began
	}
	return t, p, err
}

// inhabited reports whether a table may hold rows.
func (t *target) inhabited() bool { return t.version.CurrentSnapshot() != nil }

// destination returns the table of an outcome's name, and how to partition it. If
// there is none it creates one, which stays empty until the decision.
func (s *session) destination(ctx context.Context, o *outcome, fields []iceberg.NestedField, by []Partition) (_ *target, _ []Partition, err error) {
	t, catalog := &target{name: o.name, definition: o.after, settings: s.config.settingsOf(o.name)}, s.ledger.catalog
	if len(t.settings.PartitionBy) > 0 {
		by = t.settings.PartitionBy
	}
	if t.version, err = catalog.load(ctx, o.name, nil); err != nil {
		return nil, nil, err
	}
	if t.version != nil {
		return t, by, s.checkDistinct(t.version)
	}
	blueprint, err := s.config.blueprint(fields, by)
	if err != nil {
		return nil, nil, err
	}
	if t.version, err = catalog.create(ctx, o.name, blueprint); errors.Is(err, errConflict) {
		if t.version, err = catalog.load(ctx, o.name, nil); t.version == nil && err == nil {
			err = checkpoint.ErrStale
		}
	}
	return t, by, err
}

// checkDistinct refuses a table that the pipeline has under another name too.
func (s *session) checkDistinct(v *version) error {
	for key, stored := range s.ledger.Tables {
		if stored.UUID == v.uuid() && key != v.name.Key() {
			return errAlias(key)
		}
	}
	return nil
}

func errAlias(other string) error {
	return fault.Fix(fmt.Errorf("the catalog does not tell its name from %s", other), "give one of them another name under `routes`")
}

// planNew starts a table: from nothing, or on top of one that somebody else has made.
func (s *session) planNew(ctx context.Context, o *outcome) (*target, *proposal, error) {
	fields := fieldsOf(o.after)
	t, by, err := s.destination(ctx, o, fields, nil)
	if err != nil {
		return nil, nil, err
	}
	v := t.version
	stored, owner := s.ledger.Tables[o.name.Key()], stampOf(v)
	ours := stored.UUID == v.uuid()
	if taken := owner.Ledger != "" && owner.Ledger != s.ledger.table.uuid(); taken && (!o.rebuilds || !s.claim.AcceptChange) {
		return nil, nil, fault.Fix(fmt.Errorf("it is written by the pipeline %q, whose checkpoint is not this one", owner.Pipeline),
			"restore that pipeline's name and state table, or choose another table; with --recopy, a source that copies takes the table over")
	}
	if !ours && owner.Ledger == "" && (v.Properties()[createdProperty] == "" || t.inhabited()) {
		return t, t.propose(), t.bind(v.Metadata)
	}
	if len(by) == 0 && !o.replaces {
		names := map[int]string{}
		for _, field := range v.CurrentSchema().Fields() {
			if o.after.Find(field.Name) >= 0 {
				names[field.ID] = field.Name
			}
		}
		by = partitionsOf(v.PartitionSpec(), names)
	}
	if o.rebuilds && !o.ends && t.inhabited() {
		t.copy = &rebuild{}
	}
	p, m, err := t.reshape(inherited(fields, v.CurrentSchema()), by, true, false)
	if err != nil || len(v.Snapshots()) == 0 && owner.Sequence == 0 {
		return t, p, err
	}
	if o.rebuilds && (stored.Copy != nil && !stored.Copy.Hides.IsZero() || mayHide(v.CurrentSchema(), o.after)) {
		if p.Purge = time.Now().UTC(); t.copy != nil {
			t.copy.Hides, p.Purge = p.Purge, time.Time{}
		}
	}
	return t, p, s.replace(ctx, p, m, nil)
}

// mayHide reports whether processors change a definition's values or leave a field out.
func mayHide(old *iceberg.Schema, definition *change.Schema) bool {
	return slices.ContainsFunc(definition.Columns, isComputed) ||
		slices.ContainsFunc(old.Fields(), func(f iceberg.NestedField) bool { return definition.Find(f.Name) < 0 })
}

// reshape proposes new fields and, if repartition is set, a new spec. It binds the
// target to the metadata that results, and returns that. A copy keeps its shape to
// itself until it ends.
func (t *target) reshape(fields []iceberg.NestedField, by []Partition, repartition, ends bool) (*proposal, table.Metadata, error) {
	v, p := t.version, t.propose()
	old, spec := v.CurrentSchema(), v.PartitionSpec()
	if t.copy != nil && !repartition {
		spec = *v.PartitionSpecByID(t.copy.Spec)
	}
	fields, id := numbered(fields, v.LastColumnID()), 0
	for _, schema := range v.Schemas() {
		id = max(id, schema.ID+1)
	}
	schema := iceberg.NewSchemaWithIdentifiers(id, old.IdentifierFieldIDs, fields...)
	if slices.ContainsFunc(old.IdentifierFieldIDs, func(id int) bool { _, there := schema.FindFieldByID(id); return !there }) {
		schema = iceberg.NewSchema(id, fields...)
	}
	if repartition {
		var err error
		if spec, err = partitionSpec(by, schema, v.Metadata); err != nil {
			return nil, nil, err
		}
	}
	if !schema.Equals(old) {
		p.Updates = append(p.Updates, table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(-1))
	}
	if current := v.PartitionSpec(); !spec.CompatibleWith(&current) {
		p.Updates = append(p.Updates, table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(-1))
	}
	m, err := table.UpdateTableMetadata(v.Metadata, p.Updates, "")
	if err != nil {
		return nil, nil, err
	}
	switch {
	case t.copy == nil:
		p.schema = m.CurrentSchema().ID
	case ends:
		p.schema, p.Purge, t.copy = m.CurrentSchema().ID, t.copy.Hides, nil
	default:
		t.copy = &rebuild{m.CurrentSchema().ID, m.DefaultPartitionSpec(), t.copy.Hides}
		p.Updates = append(p.Updates, table.NewSetCurrentSchemaUpdate(old.ID), table.NewSetDefaultSpecUpdate(v.DefaultPartitionSpec()))
	}
	p.Copy = t.copy
	return p, m, t.bind(m)
}

// replace gives a proposal a snapshot with only the rows that fill writes, if it is set.
func (s *session) replace(ctx context.Context, p *proposal, m table.Metadata, fill func() error) error {
	err := p.target.load(ctx, s.writer, "")
	if err == nil && fill != nil {
		err = fill()
	}
	if err != nil {
		return err
	}
	return s.stageWhole(ctx, p, m)
}

func (s *session) stageWhole(ctx context.Context, p *proposal, m table.Metadata) (err error) {
	if err := s.writer.Flush(ctx); err != nil {
		return err
	}
	if p.Snapshot, p.contents, err = p.target.stage(ctx, m, nil, true); err == nil {
		p.Whole, p.Snapshot.Summary.Operation = true, table.OpOverwrite
	}
	return err
}

package mysql

import (
	"context"
	"fmt"
	"slices"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
)

const rebuildPrefix = "sink/rebuild/"

// bareRows is the size from which an index is cheaper to build after the copy.
const bareRows = 20_000

// rebuild is a table between its BeginCopy and its EndCopy.
type rebuild struct {
	Table change.TableName `json:"table"`
	// Aside says that the new rows go to a table in the state schema, which takes
	// the old one's place at the end. Mirrored says that the old one gets them too.
	Aside    bool `json:"aside,omitempty"`
	Mirrored bool `json:"mirrored,omitempty"`
	// Bare says that secondary indexes wait for the end.
	Bare bool `json:"bare,omitempty"`
}

func loadRebuilds(stored checkpoint.Entries) (map[change.TableName]rebuild, error) {
	rebuilds := map[change.TableName]rebuild{}
	for key, entry := range stored.Under(rebuildPrefix) {
		r, err := checkpoint.Decode[rebuild](rebuildPrefix+key, entry)
		if err != nil {
			return nil, err
		}
		rebuilds[r.Table] = r
	}
	return rebuilds, nil
}

// setRebuild notes a table's rebuild, or its end for nil.
func (p planner) setRebuild(table change.TableName, r *rebuild) {
	key := rebuildPrefix + table.Key()
	if r != nil {
		r.Table = table
		p.rebuilds[table], p.Rebuilds[key] = *r, checkpoint.Encode(r)
	} else if _, known := p.rebuilds[table]; known {
		delete(p.rebuilds, table)
		p.Rebuilds[key] = ""
	}
}

func (p planner) abandonRebuild(table change.TableName) {
	if p.rebuilds[table].Aside {
		p.repeatable("DROP TABLE IF EXISTS " + dialect.Table(p.store.scratch("copy", table)))
	}
	p.setRebuild(table, nil)
}

// during returns the table that stands for a definition while it is rebuilt.
func (p planner) during(r rebuild, table *change.Schema) *change.Schema {
	stand := withSQL(table, func(sql *change.SQLTable) {
		if r.Aside { // their names would clash with those of other tables set aside
			sql.Checks, sql.ForeignKeys = nil, nil
		}
		if r.Bare {
			sql.Indexes = slices.DeleteFunc(slices.Clone(sql.Indexes), func(index change.Index) bool { return canWait(table, index) })
		}
	})
	if r.Aside {
		stand.Table = p.store.scratch("copy", table.Table)
	}
	return stand
}

// canWait reports whether a copy can do without an index.
func canWait(table *change.Schema, index change.Index) bool {
	first := table.FindID(index.Parts[0].Column)
	counts := first >= 0 && table.Columns[first].SQL != nil && table.Columns[first].SQL.AutoIncrement
	return !counts && !slices.Contains(table.Lookups, index.Parts[0].Column) && index.Kind != change.PrimaryIndex && !enforces(table, index, table.KeyNames())
}

// sameRows reports whether two definitions take the same rows under the same key.
func sameRows(a, b *change.Schema) bool {
	return checkpoint.Encode(a.Columns) == checkpoint.Encode(b.Columns) && slices.Equal(a.Key, b.Key)
}

func (p planner) beginCopy(ctx context.Context, c change.TableChange) error {
	name := c.After.Table
	old, interrupted := p.rebuilds[name]
	p.abandonRebuild(name)
	actual, err := ddl.Read(ctx, p.Conn, p.dialect, name)
	if err != nil {
		return p.explainRights(err, name.Database)
	}
	r := rebuild{Bare: c.Rows >= bareRows}
	if c.Before == nil || actual == nil {
		r.Bare = r.Bare && actual == nil
		kept, err := p.create(ctx, c.After, p.during(r, c.After))
		if kept && len(c.After.Key) == 0 {
			return fault.Fix(fmt.Errorf("%s has no key and already holds rows, so a copy would add them again", name), "empty it, or set sink.existing to truncate")
		}
		if r.Bare {
			p.setRebuild(name, &r)
		}
		return err
	}
	r.Aside = true
	r.Mirrored = len(c.After.Key) > 0 && sameRows(c.Before, c.After) && (!interrupted || old.Mirrored) &&
		slices.Equal(actual.Names(), c.After.Names()) && slices.Equal(actual.KeyNames(), c.After.KeyNames())
	p.setRebuild(name, &r)
	return p.createTable(p.during(r, c.After))
}

func (p planner) endCopy(table *change.Schema) error {
	name := table.Table
	r, rebuilding := p.rebuilds[name]
	if !rebuilding {
		return nil
	}
	p.setRebuild(name, nil)
	indexed := p.during(rebuild{Aside: r.Aside}, table)
	if err := p.alterExactly(p.during(r, table), indexed); err != nil || !r.Aside {
		return err
	}
	replaced := dialect.Table(p.store.scratch("replaced", name))
	p.once(fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", dialect.Table(name), replaced, dialect.Table(indexed.Table)), indexed.Table)
	p.repeatable("DROP TABLE IF EXISTS " + replaced)
	return p.alterExactly(named(indexed, name), table)
}

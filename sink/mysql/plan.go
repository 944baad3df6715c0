package mysql

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"millrace/ddl"
	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
)

// planner turns one table change into steps, from what the server has by then.
type planner struct {
	*session
	*progress
}

// plan adds the steps for the next table change, or for the next run of renames.
func (s *session) plan(ctx context.Context, tables []change.TableChange, p *progress) error {
	rest := tables[p.Planned:]
	count := slices.IndexFunc(rest, func(c change.TableChange) bool { return !renames(c) })
	if count < 0 {
		count = len(rest)
	}
	rest = rest[:max(count, 1)]
	p.Planned += len(rest)
	for _, c := range rest {
		for _, schema := range []*change.Schema{c.Before, c.After} {
			if schema != nil {
				delete(s.tables, schema.Table)
			}
		}
	}
	to, c := planner{s, p}, rest[0]
	switch c.Action {
	case change.Create:
		_, err := to.create(ctx, c.After, c.After)
		return err
	case change.Alter:
		if count > 0 {
			return to.rename(ctx, rest)
		}
		return to.alterTarget(ctx, c)
	case change.Truncate:
		if s.rebuilds[c.Before.Table].Aside {
			to.repeatable("TRUNCATE TABLE " + dialect.Table(s.store.scratch("copy", c.Before.Table)))
		}
		to.repeatable("TRUNCATE TABLE " + dialect.Table(c.Before.Table))
	case change.Drop:
		return to.drop(ctx, c)
	case change.BeginCopy:
		return to.beginCopy(ctx, c)
	case change.EndCopy:
		return to.endCopy(c.After)
	case change.Declare:
	}
	return nil
}

func renames(c change.TableChange) bool {
	return c.Action == change.Alter && c.Before.Table != c.After.Table
}

func (p planner) repeatable(sql string) { p.Steps = append(p.Steps, step{SQL: sql}) }

func (p planner) once(sql string, watch change.TableName) {
	p.Steps = append(p.Steps, step{SQL: sql, Watch: watch})
}

func (s *server) createDatabase(ctx context.Context, name string, table *change.SQLTable) error {
	found, err := s.Value(ctx, "SELECT 1 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = "+dialect.Text(name)+" AND BINARY SCHEMA_NAME = "+dialect.Text(name))
	if found != "" || err != nil {
		return err
	}
	options := " CHARACTER SET utf8mb4"
	if table != nil && s.dialect.Collations.ByName(table.Collation) != nil {
		options = " COLLATE " + dialect.Name(table.Collation)
	}
	return s.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+dialect.Name(name)+options+s.dialect.DatabaseMode(table))
}

func (p planner) needDatabase(ctx context.Context, table *change.Schema) error {
	return p.explainRights(p.createDatabase(ctx, table.Table.Database, table.SQL), table.Table.Database)
}

// withSQL returns a copy of a schema with its SQL part edited.
func withSQL(table *change.Schema, edit func(*change.SQLTable)) *change.Schema {
	table = table.Clone()
	if table.SQL != nil {
		table.SQL = new(*table.SQL)
		edit(table.SQL)
	}
	return table
}

func named(table *change.Schema, name change.TableName) *change.Schema {
	table = table.Clone()
	table.Table = name
	return table
}

// create makes a table as initial, or takes over the one that is there.
func (p planner) create(ctx context.Context, table, initial *change.Schema) (kept bool, err error) {
	exists, hasRows, err := p.inspectExisting(ctx, p.server, table)
	switch {
	case err != nil:
		return false, p.explainRights(err, table.Table.Database)
	case hasRows && p.config.Existing == Truncate:
		p.repeatable("TRUNCATE TABLE " + dialect.Table(table.Table))
		return false, nil
	case exists:
		return hasRows, nil
	}
	if err := p.needDatabase(ctx, table); err != nil {
		return false, err
	}
	return false, p.createTable(initial)
}

func (p planner) createTable(table *change.Schema) error {
	sql, err := render.CreateTable(p.dialect, table)
	if err == nil {
		p.once(sql, table.Table)
	}
	return err
}

func (p planner) alterTarget(ctx context.Context, c change.TableChange) error {
	name := c.After.Table
	r, rebuilding := p.rebuilds[name]
	if !rebuilding {
		return p.alter(ctx, c.Before, c.After)
	}
	if r.Mirrored && !sameRows(c.Before, c.After) {
		r.Mirrored = false
		p.setRebuild(name, &r)
	}
	return p.alter(ctx, p.during(r, c.Before), p.during(r, c.After))
}

// alter runs the difference between two definitions. Keys and constraints that the
// table already has, or never had, are left alone: its owner may have seen to them.
func (p planner) alter(ctx context.Context, before, after *change.Schema) error {
	actual, err := ddl.Read(ctx, p.Conn, p.dialect, before.Table)
	if err != nil {
		return err
	}
	if actual == nil {
		return fault.Fix(fmt.Errorf("the table %s is gone from %s", before.Table, p.Name), "run `millrace recopy` on its source table")
	}
	if before.SQL != nil && after.SQL != nil {
		before, after = withSQL(before, func(*change.SQLTable) {}), withSQL(after, func(*change.SQLTable) {})
		reconcile(before, after, actual, func(t *change.SQLTable) *[]change.Index { return &t.Indexes },
			func(_ *change.Schema, index change.Index) string { return index.Name })
		reconcile(before, after, actual, func(t *change.SQLTable) *[]change.ForeignKey { return &t.ForeignKeys },
			func(table *change.Schema, key change.ForeignKey) string {
				return render.ForeignKeyName(p.dialect, table, key)
			})
		reconcile(before, after, actual, func(t *change.SQLTable) *[]change.Check { return &t.Checks },
			func(table *change.Schema, check change.Check) string {
				return render.CheckName(p.dialect, table, check)
			})
	}
	return p.alterExactly(before, after)
}

func (p planner) alterExactly(before, after *change.Schema) error {
	statements, err := render.AlterTable(p.dialect, before, after)
	for _, sql := range statements {
		p.Steps = append(p.Steps, step{SQL: sql, Watch: before.Table, Strict: after.Retains})
	}
	return err
}

// reconcile edits a list of two definitions, so that their difference neither drops
// what the actual table lacks nor adds what it has.
func reconcile[T any](before, after, actual *change.Schema, list func(*change.SQLTable) *[]T, name func(*change.Schema, T) string) {
	has := func(table *change.Schema, wanted string) bool {
		return slices.ContainsFunc(*list(table.SQL), func(item T) bool { return strings.EqualFold(name(table, item), wanted) })
	}
	var from, to []T
	for _, item := range *list(before.SQL) {
		if has(actual, name(before, item)) {
			from = append(from, item)
		}
	}
	for _, item := range *list(after.SQL) {
		exists := has(actual, name(after, item))
		if exists && !has(before, name(after, item)) {
			from = append(from, item)
		}
		if exists || !slices.ContainsFunc(*list(before.SQL), func(old T) bool { return reflect.DeepEqual(old, item) }) {
			to = append(to, item)
		}
	}
	*list(before.SQL), *list(after.SQL) = from, to
}

// rename runs renames as one statement, so that readers never miss a table.
func (p planner) rename(ctx context.Context, changes []change.TableChange) error {
	var pairs []string
	pair := func(from, to change.TableName) { pairs = append(pairs, dialect.Table(from)+" TO "+dialect.Table(to)) }
	for _, c := range changes {
		if err := p.needDatabase(ctx, c.After); err != nil {
			return err
		}
		from, to := c.Before.Table, c.After.Table
		pair(from, to)
		if r, rebuilding := p.rebuilds[from]; rebuilding {
			p.setRebuild(from, nil)
			if p.setRebuild(to, &r); r.Aside {
				pair(p.store.scratch("copy", from), p.store.scratch("copy", to))
			}
		}
	}
	if len(changes) == 1 {
		p.once("RENAME TABLE "+strings.Join(pairs, ", "), changes[0].Before.Table)
		return nil
	}
	// Tables that swap names can look alike, so a marker table moves with them.
	place := change.TableName{Database: changes[0].Before.Table.Database}
	waiting, moved := p.store.scratch("renaming", place), p.store.scratch("renamed", place)
	pair(waiting, moved)
	p.repeatable("CREATE TABLE IF NOT EXISTS " + dialect.Table(waiting) + " (id INT PRIMARY KEY)")
	p.once("RENAME TABLE "+strings.Join(pairs, ", "), waiting)
	p.repeatable("DROP TABLE IF EXISTS " + dialect.Table(moved))
	return nil
}

func (p planner) drop(ctx context.Context, c change.TableChange) error {
	name := c.Before.Table
	p.abandonRebuild(name)
	p.repeatable("DROP TABLE IF EXISTS " + dialect.Table(name))
	if !c.DropsDatabase {
		return nil
	}
	database := dialect.Text(name.Database)
	other, err := p.Value(ctx, "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = "+database+" AND BINARY TABLE_NAME <> "+dialect.Text(name.Name)+
		" UNION SELECT 1 FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = "+database+
		" UNION SELECT 1 FROM information_schema.EVENTS WHERE EVENT_SCHEMA = "+database)
	if other == "" && err == nil {
		p.repeatable("DROP DATABASE IF EXISTS " + dialect.Name(name.Database))
	}
	return err
}

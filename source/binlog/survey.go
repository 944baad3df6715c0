package binlog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
)

// list returns the databases that the selection reaches, with their collations, and
// the tables that it selects.
func (s *server) list(ctx context.Context) (map[string]string, []change.TableName, error) {
	databases, err := s.Pairs(ctx, "SELECT SCHEMA_NAME, DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA")
	if err != nil {
		return nil, nil, err
	}
	maps.DeleteFunc(databases, func(name, _ string) bool {
		return !s.config.Tables.Reaches(name) || s.isSystem(name)
	})
	var tables []change.TableName
	for _, database := range slices.Sorted(maps.Keys(databases)) {
		types, err := s.Pairs(ctx, "SHOW FULL TABLES FROM "+dialect.Name(database))
		if mysqlconn.Code(err) == mysql.ER_BAD_DB_ERROR {
			continue
		} else if err != nil {
			return nil, nil, s.explainRights(err, "SELECT ON "+dialect.Name(database)+".*")
		}
		exists := func(table change.TableName) bool { return types[table.Name] != "" }
		for _, name := range slices.Sorted(maps.Keys(types)) {
			table := change.TableName{Database: database, Name: name}
			if holdsRows := types[name] == "BASE TABLE" || types[name] == "SYSTEM VERSIONED" || s.copiesView(table); holdsRows && s.selects(table) && !s.shadows(table, exists) {
				tables = append(tables, table)
			}
		}
	}
	return databases, tables, nil
}

// fold spells a name as the server stores it.
func (s *server) fold(table change.TableName) change.TableName {
	if s.dialect.FoldsNames {
		return change.TableName{Database: strings.ToLower(table.Database), Name: strings.ToLower(table.Name)}
	}
	return table
}

func (s *server) readTable(ctx context.Context, name change.TableName) (*change.Schema, error) {
	schema, err := s.define(ctx, s.Conn, name)
	return schema, s.explainRights(err, "SELECT ON "+dialect.Table(name))
}

func (s *server) define(ctx context.Context, conn *mysqlconn.Conn, name change.TableName) (*change.Schema, error) {
	schema, err := ddl.Read(ctx, conn, s.dialect, name)
	if schema == nil && err == nil && s.copiesView(name) {
		return ddl.ReadColumns(ctx, conn, s.dialect, name)
	}
	return schema, err
}

// actingParents lists the tables whose cascades reach a table directly.
func actingParents(table *change.Schema) (parents []change.TableName) {
	for _, key := range table.ForeignKeys() {
		if key.Acts() {
			parents = append(parents, key.Parent)
		}
	}
	return parents
}

// checkChain refuses cascades that pass through a parent which is not selected.
func checkChain(parent, child *change.Schema) error {
	if !passesOn(parent, child) {
		return nil
	}
	return fault.Fix(fmt.Errorf("cascades reach %s through %s, which is not selected, so the target cannot repeat them", child.Table, parent.Table),
		"add %s to source.tables", parent.Table)
}

// passesOn reports whether a cascade into parent can go on into child. Either may be nil.
func passesOn(parent, child *change.Schema) bool {
	return parent != nil && child != nil &&
		slices.ContainsFunc(child.ForeignKeys(), func(key change.ForeignKey) bool { return key.Parent == parent.Table && parent.PassesOn(&key) })
}

// survey learns the definitions that the history lacks, without a lock.
//
// A definition is read from the server as it is now, ahead of the stream. It also
// holds at the stream's position if no DDL lies in between, which a quick look
// through that part of the binlog shows. Other tables stay unknown until the stream
// has passed that DDL.
func (r *reader) survey(ctx context.Context) error {
	r.surveyWanted, r.unknownParents = false, nil
	var wanted []change.TableName
	for _, f := range r.sorted() {
		if f.Phase == unknown {
			wanted = append(wanted, f.Table)
		} else {
			wanted = append(wanted, actingParents(r.history.Table(f.Table))...)
		}
	}
	read := map[change.TableName]*change.Schema{}
	for i := 0; i < len(wanted); i++ {
		name := wanted[i]
		if _, done := read[name]; done || r.history.Table(name) != nil {
			continue
		}
		schema, err := r.from.readTable(ctx, name)
		if read[name] = schema; err != nil {
			return err
		}
		if schema != nil && r.tables[name] != nil {
			wanted = append(wanted, actingParents(schema)...)
		}
	}
	if len(read) == 0 {
		return r.checkChains()
	}
	altered, err := r.alteredAhead(ctx)
	if err != nil {
		return err
	}
	var changes []change.TableChange
	var copies []*followed
	for _, name := range slices.SortedFunc(maps.Keys(read), change.TableName.Compare) {
		switch schema, f := read[name], r.tables[name]; {
		case altered(name):
			r.surveyWanted, r.unknownParents = true, append(r.unknownParents, name)
		case f == nil && schema != nil:
			r.history.Put(schema)
		case f == nil:
		case schema == nil && f.logged:
			return fault.Fix(fmt.Errorf("the binlog of %s has rows of %s, but the account sees no such table", r.from.Name, name),
				"on the source: GRANT SELECT ON %s TO %s; or leave the table out of source.tables", dialect.Table(name), dialect.Text(r.config.User))
		case schema == nil:
			r.log.Warn("a table is no longer on the source; its target stays as it is", "table", name.String())
			changes = append(changes, r.deselect(f)...)
		default:
			if changes = append(changes, r.learn(f, schema)...); f.Phase == waiting {
				copies = append(copies, f)
			}
		}
	}
	r.indexChildren()
	for _, f := range copies {
		r.wait(f)
	}
	if err := r.checkChains(); err != nil {
		return err
	}
	if len(changes) == 0 {
		r.marks.Merge(r.history.Marks())
		return nil
	}
	// Only a Declare follows from the stored state again, so others go in one commit.
	if slices.ContainsFunc(changes, func(c change.TableChange) bool { return c.Action != change.Declare }) {
		return r.sendDDL(&change.DDL{At: r.position().String(), Tables: changes})
	}
	return r.sendTables(changes, nil)
}

func (r *reader) checkChains() error {
	for parent, children := range r.children {
		for _, child := range children {
			if err := r.from.checkCascades(r.history.Table(child.Table)); err != nil {
				return err
			}
			if err := checkChain(r.history.Table(parent), r.history.Table(child.Table)); err != nil && r.tables[parent] == nil {
				return err
			}
		}
	}
	return nil
}

// learn gives an unknown table its definition, and returns what the pipeline must hear.
func (r *reader) learn(f *followed, schema *change.Schema) (changes []change.TableChange) {
	next := streaming
	if f.Last != nil {
		if schema = inheritIDs(f.Last, schema); checkpoint.Encode(schema.Columns) != checkpoint.Encode(f.Last.Columns) || !slices.Equal(schema.Key, f.Last.Key) {
			f.NeedsCopy = true
		}
		if checkpoint.Encode(schema) != checkpoint.Encode(f.Last) {
			changes = append(changes, change.TableChange{Action: change.Alter, Before: f.Last, After: schema, Unrepeatable: f.NeedsCopy})
		} else {
			schema = f.Last // the version that the pipeline knows
		}
	}
	if f.NeedsCopy {
		next = waiting
	} else if !f.Announced {
		f.Announced, changes = true, append(changes, change.TableChange{Action: change.Declare, After: schema})
	}
	r.history.Put(schema)
	f.Last, f.NeedsCopy = nil, false
	r.setPhase(f, next)
	return changes
}

// inheritIDs returns next with the column IDs that last has for the same names.
func inheritIDs(last, next *change.Schema) *change.Schema {
	next = next.Clone()
	table := *next.SQL
	next.SQL, table.LastID = &table, last.SQL.LastID
	ids := map[int]int{0: 0}
	for i := range next.Columns {
		column := &next.Columns[i]
		if at := last.Find(column.Name); at >= 0 {
			ids[column.ID] = last.Columns[at].ID
		} else {
			table.LastID++
			ids[column.ID] = table.LastID
		}
		column.ID = ids[column.ID]
	}
	renumber := func(old []int) (columns []int) {
		for _, id := range old {
			columns = append(columns, ids[id])
		}
		return columns
	}
	table.Period = renumber(table.Period)
	table.Indexes, table.ForeignKeys, table.Checks = slices.Clone(table.Indexes), slices.Clone(table.ForeignKeys), slices.Clone(table.Checks)
	for i := range table.Indexes {
		index := &table.Indexes[i]
		index.Parts = slices.Clone(index.Parts)
		for n := range index.Parts {
			index.Parts[n].Column = ids[index.Parts[n].Column]
		}
	}
	for i := range table.ForeignKeys {
		table.ForeignKeys[i].Columns = renumber(table.ForeignKeys[i].Columns)
	}
	for i := range table.Checks {
		table.Checks[i].Column = ids[table.Checks[i].Column]
	}
	return next
}

// alteredAhead tells which tables a DDL names between the stream and the head.
func (r *reader) alteredAhead(ctx context.Context) (func(change.TableName) bool, error) {
	named, all := map[change.TableName]bool{}, false
	altered := func(name change.TableName) bool { return all || named[name] }
	head, err := r.from.head(ctx, r.from.Conn)
	if err != nil || r.reached(head) {
		return altered, err
	}
	from := r.position()
	if from.File == "" {
		if executed, err := r.from.executed(ctx, r.from.Conn); err != nil || executed.Equal(r.done) {
			return altered, err
		}
	}
	_, err = r.from.replay(ctx, from, func(t *tracker, e *event, _ bool) (bool, error) {
		if !isQuery(e.kind) || t.class.Verb != ddl.Schema {
			return e.end.before(head), nil
		}
		blank := ddl.NewHistory(r.from.dialect) // in which every table that a statement names stands out
		for name, collation := range r.databases {
			blank.PutDatabase(name, collation)
		}
		effect, err := blank.Apply(t.statement)
		all = all || err != nil
		for _, c := range effect.Changes {
			if c.After != nil && !effect.Presumed {
				named[c.After.Table] = true
			}
		}
		for _, table := range effect.Unknown {
			named[table.Table] = true
		}
		for _, table := range effect.Gone {
			named[table] = true
		}
		return true, nil
	})
	return altered, err
}

package render

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"millrace/ddl/internal/sqltext"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// derivedName spells a constraint's name as a server derives it from the table's.
// The server then changes it with the table's, and no other table can have it.
func (t *table) derivedName(infix, origin string) string {
	if at := strings.LastIndex(origin, infix); at >= 0 {
		origin = origin[at+len(infix):]
	}
	name := t.schema.Table.Name + infix + origin
	if runes := []rune(name); len(runes) > 64 {
		return fmt.Sprintf("%s_%08x", string(runes[:55]), crc32.ChecksumIEEE([]byte(name)))
	}
	return name
}

// ForeignKeyName returns the name that a foreign key of s has on the target.
func ForeignKeyName(d *dialect.Dialect, s *change.Schema, key change.ForeignKey) string {
	return newTable(d, s).foreignKeyName(key)
}

func (t *table) foreignKeyName(key change.ForeignKey) string {
	if key.Derived {
		return t.derivedName("_ibfk_", key.Name)
	}
	return key.Name
}

// CheckName returns the name that a check of s has on the target.
func CheckName(d *dialect.Dialect, s *change.Schema, check change.Check) string {
	return newTable(d, s).checkName(check)
}

func (t *table) checkName(check change.Check) string {
	switch scoped := t.grammar.TableScopedChecks; {
	case scoped && check.Derived: // without the table's name, which it would not follow
		return check.Name[strings.LastIndex(check.Name, "_chk_")+1:]
	case scoped && !t.native: // where it would share its names with unique indexes
		return fmt.Sprintf("chk_%.60s", check.Name)
	case !scoped && (check.Derived || !t.native):
		return t.derivedName("_chk_", check.Name)
	}
	return check.Name
}

func (t *table) planForeignKeys() {
	for _, key := range t.origin.ForeignKeys {
		var columns []string
		acts := key.OnDelete != change.Restrict || key.OnUpdate != change.Restrict
		for _, id := range key.Columns {
			if c := t.byID(id); c != nil && t.mayRefer(c) && (!acts || !t.feedsStoredColumn(c)) {
				columns = append(columns, c.Name)
			}
		}
		served := slices.ContainsFunc(t.indexes, func(index change.Index) bool {
			return isOrdered(&index) && !index.Hashed && len(index.Parts) >= len(key.Columns) &&
				slices.EqualFunc(key.Columns, index.Parts[:len(key.Columns)], func(id int, part change.IndexPart) bool { return part.Column == id && part.Prefix == 0 })
		})
		if key.Parent == (change.TableName{}) || len(columns) < len(key.Columns) || !served {
			continue
		}
		key.Name = t.foreignKeyName(key)
		parent := " REFERENCES " + dialect.Table(key.Parent) + " "
		actions := ""
		if key.OnDelete != change.Restrict {
			actions += " ON DELETE " + string(key.OnDelete)
		}
		if key.OnUpdate != change.Restrict {
			actions += " ON UPDATE " + string(key.OnUpdate)
		}
		parentColumns := names(key.ParentColumns)
		definition := "CONSTRAINT " + dialect.Name(key.Name) + " FOREIGN KEY " + names(columns) + parent + parentColumns + actions
		if key.Parent == t.schema.Table {
			parentColumns = t.identity(parentColumns)
		}
		t.foreignKeys = append(t.foreignKeys, part{key.Name, definition, t.identity(names(columns)) + parent + parentColumns + actions})
	}
}

// mayRefer reports whether a column can be in a foreign key. A string cannot in the
// other flavour: its parent may get another collation, or grow where that is refused.
func (t *table) mayRefer(c *column) bool {
	text := c.Type == change.String || c.Type == change.Bytes
	return !c.Computed && t.schema.Columns[t.schema.FindID(c.ID)].SQL != nil && !c.virtual() && (t.native || !text)
}

// feedsStoredColumn reports whether a stored generated column reads c. InnoDB then
// allows no foreign key on c to have an action.
func (t *table) feedsStoredColumn(c *column) bool {
	return slices.ContainsFunc(t.columns, func(other column) bool {
		return other.SQL.Stored && slices.Contains(sqltext.Columns(other.SQL.Generated), c.Name)
	})
}

func (t *table) planChecks() {
	for _, check := range t.origin.Checks {
		e, ok := t.carry(check.Expression)
		if !ok || !t.steady(&e) || !t.native && (check.NotEnforced || !t.portableCheck(&e)) {
			continue
		}
		if check.Column != 0 && t.grammar.TableScopedChecks {
			if c := t.byID(check.Column); c != nil && !c.Computed {
				c.check = e.text
			}
			continue
		}
		check.Name = t.checkName(check)
		condition := "CHECK (" + e.text + ")"
		if check.NotEnforced {
			condition += " NOT ENFORCED"
		}
		t.checks = append(t.checks, part{check.Name, "CONSTRAINT " + dialect.Name(check.Name) + " " + condition, condition + t.identity(condition)})
	}
}

var comparisons = sqltext.Words("= <> != < > <= >= is in between")

// portableCheck reports whether the other flavour takes a check, and passes the
// same rows. MySQL wants a condition, on columns that nothing changes by itself,
// and is stricter about what is a date.
func (t *table) portableCheck(e *expression) bool {
	literals := slices.ContainsFunc(e.tokens, func(t sqltext.Token) bool { return !isSyntax(t) && t.Kind != sqltext.Name })
	return e.only(portableConditions) && e.uses(comparisons) && !slices.ContainsFunc(e.columns, func(c *change.Column) bool {
		temporal := c.Type == change.Date || c.Type == change.DateTime || c.Type == change.Time || c.SQL.Type == "year"
		return temporal && literals || c.SQL.AutoIncrement ||
			slices.ContainsFunc(t.origin.ForeignKeys, func(key change.ForeignKey) bool { return slices.Contains(key.Columns, c.ID) })
	})
}

// planPartitioning carries the partitioning if the target's table allows it.
func (t *table) planPartitioning() {
	p := sqltext.SplitPartitioning(t.origin.Partitioning)
	e, ok := t.carry(p.Scheme)
	if !ok || p.Scheme == "" || !t.typedAlike(&e) || len(t.foreignKeys) > 0 {
		return
	}
	whole := expression{tokens: sqltext.Tokens(t.origin.Partitioning)}
	if whole.uses(unsteady) || !t.native && !whole.only(portablePartitions) {
		return
	}
	for i := range t.indexes {
		index := &t.indexes[i]
		outside := func(c *change.Column) bool {
			return !slices.ContainsFunc(index.Parts, func(part change.IndexPart) bool { return part.Column == c.ID && part.Prefix == 0 })
		}
		if !isOrdered(index) || isUnique(index) && slices.ContainsFunc(e.columns, outside) {
			return
		}
	}
	if strings.Contains(p.Scheme, "()") && !t.keyFitsPartitions() || slices.ContainsFunc(t.columns, func(c column) bool { return sqltext.Geometries[c.SQL.Type] }) {
		return
	}
	t.partitioning = sqltext.Partitioning{Scheme: e.text, Partitions: p.Partitions}
}

// keyFitsPartitions reports whether KEY (), which stands for the key, is allowed.
func (t *table) keyFitsPartitions() bool {
	return len(t.schema.Key) > 0 && !slices.ContainsFunc(t.indexes, func(index change.Index) bool {
		return isUnique(&index) && slices.ContainsFunc(t.schema.Key, func(at int) bool { return !hasColumn(&index, t.columns[at].ID) })
	})
}

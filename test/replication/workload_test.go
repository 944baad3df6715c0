package replication

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A workload makes up statements. It keeps just enough of a model of the tables
// for most of them to be valid.
type workload struct {
	*rand.Rand
	types []columnType
	run   func(statement string) (accepted bool)

	tables []*table
	names  int
}

// A table also has an INT column n, by which statements choose their rows.
type table struct {
	name    string
	keys    []field // primary, unique and foreign key columns, which DDL leaves alone
	fields  []field
	indexes []string
	parent  bool // has an INT primary key called id
}

type field struct {
	name string
	columnType
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *workload) pick(choices ...string) string { return pick(w.Rand, choices...) }

func (w *workload) name(prefix string) string {
	w.names++
	return fmt.Sprint(prefix, w.names)
}

func (w *workload) runf(format string, args ...any) bool { return w.run(fmt.Sprintf(format, args...)) }

// smallInt has few values, so that keys collide and references find their row.
var smallInt = columnType{sql: "INT", values: strings.Fields("0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19")}

func (w *workload) begin() {
	for range 4 {
		w.create()
	}
}

func (w *workload) keyable() columnType {
	for {
		if c := pick(w.Rand, w.types...); c.traits&keyable != 0 {
			return c
		}
	}
}

func (w *workload) create() {
	t := &table{name: w.name("t")}
	definitions := []string{"n INT"}
	key := func(name string, c columnType, options string) {
		t.keys = append(t.keys, field{name, c})
		definitions = append(definitions, name+" "+c.sql+" "+options)
	}
	switch w.IntN(8) {
	case 0, 1, 2:
		key("id", smallInt, w.pick("PRIMARY KEY", "AUTO_INCREMENT PRIMARY KEY"))
		t.parent = true
	case 3:
		key("k", w.keyable(), "NOT NULL PRIMARY KEY")
	case 4, 5:
		key("k", w.keyable(), "NOT NULL")
		key("id", smallInt, "NOT NULL")
		definitions = append(definitions, w.pick("PRIMARY KEY (k, id)", "PRIMARY KEY (id, k)", "UNIQUE (k, id)"))
	default: // no key
	}
	if w.IntN(4) == 0 {
		key("u", pick(w.Rand, smallInt, w.keyable()), "NULL UNIQUE")
	}
	if i := slices.IndexFunc(w.tables, func(t *table) bool { return t.parent && w.IntN(2) == 0 }); i >= 0 {
		key("p", smallInt, "NULL")
		definitions = append(definitions, fmt.Sprintf("FOREIGN KEY (p) REFERENCES %s (id) ON DELETE %s ON UPDATE %s",
			w.tables[i].name, w.pick("CASCADE", "CASCADE", "SET NULL", "RESTRICT"), w.pick("CASCADE", "SET NULL", "RESTRICT")))
	}
	for range 1 + w.IntN(5) {
		f := field{w.name("c"), pick(w.Rand, w.types...)}
		t.fields = append(t.fields, f)
		definitions = append(definitions, f.name+" "+f.nullable()+w.pick("", "", "", "", " INVISIBLE"))
	}
	if w.IntN(4) == 0 {
		definitions = append(definitions, "g BIGINT AS (n * 2) "+w.pick("VIRTUAL", "STORED"))
	}
	if w.runf("CREATE TABLE %s (%s)", t.name, strings.Join(definitions, ", ")) {
		w.tables = append(w.tables, t)
		w.insert(t, "INSERT IGNORE", 20)
	}
}

func (w *workload) value(f field) string {
	if f.name != "id" && f.name != "k" && w.IntN(6) == 0 {
		return "NULL"
	}
	return w.pick(f.values...)
}

func (t *table) columns() string {
	names := "n"
	for _, f := range slices.Concat(t.keys, t.fields) {
		names += ", " + f.name
	}
	return names
}

func (w *workload) insert(t *table, verb string, count int) {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprint(w.IntN(10))
		for _, f := range slices.Concat(t.keys, t.fields) {
			rows[i] += ", " + w.value(f)
		}
	}
	w.runf("%s INTO %s (%s) VALUES (%s)", verb, t.name, t.columns(), strings.Join(rows, "), ("))
}

func (w *workload) step() {
	switch n := w.IntN(20); {
	case len(w.tables) < 2:
		w.create()
	case n < 4:
		w.changeSchema(pick(w.Rand, w.tables...))
	case n < 9:
		w.transaction()
	default:
		w.changeRows()
	}
}

func (w *workload) transaction() {
	w.run("BEGIN")
	w.changeRows()
	w.run("SAVEPOINT s")
	w.changeRows()
	if w.IntN(3) == 0 {
		w.run("ROLLBACK TO s")
	}
	w.changeRows()
	w.run(w.pick("COMMIT", "COMMIT", "COMMIT", "ROLLBACK"))
}

func (w *workload) changeRows() {
	t := pick(w.Rand, w.tables...)
	where := fmt.Sprintf("WHERE n %% 5 = %d LIMIT %d", w.IntN(5), 1+w.IntN(4))
	switch n := w.IntN(10); {
	case n < 3:
		w.insert(t, "INSERT IGNORE", 1+w.IntN(5))
	case n < 4:
		w.insert(t, "REPLACE", 1)
	case n < 8:
		f := pick(w.Rand, slices.Concat(t.keys, t.fields)...)
		w.runf("UPDATE IGNORE %s SET n = n + 1, %s = %s %s", t.name, f.name, w.value(f), where)
	default:
		w.runf("DELETE FROM %s %s", t.name, where)
	}
}

func (w *workload) changeSchema(t *table) {
	i := w.IntN(len(t.fields))
	f := t.fields[i]
	place := w.pick("", " FIRST", " AFTER n")
	switch w.IntN(14) {
	case 0, 1:
		added := field{w.name("c"), pick(w.Rand, w.types...)}
		if w.runf("ALTER TABLE %s ADD %s %s%s", t.name, added.name, added.nullable(), place) {
			t.fields = append(t.fields, added)
		}
	case 2:
		added := field{w.name("c"), w.keyable()}
		if w.runf("ALTER TABLE %s ADD %s %s NOT NULL DEFAULT %s%s", t.name, added.name, added.sql, w.pick(added.values...), place) {
			t.fields = append(t.fields, added)
		}
	case 3:
		if len(t.fields) > 1 && w.runf("ALTER TABLE %s DROP %s", t.name, f.name) {
			t.fields = slices.Delete(t.fields, i, i+1)
		}
	case 4:
		if name := w.name("c"); w.runf("ALTER TABLE %s CHANGE %s %s %s%s", t.name, f.name, name, f.nullable(), place) {
			t.fields[i].name = name
		}
	case 5:
		// Another type of the same kind, such as a shorter integer or another charset.
		kind := func(c columnType) string { return c.sql[:3] }
		alike := slices.DeleteFunc(slices.Clone(w.types), func(c columnType) bool {
			// Changed in place, such a column keeps digits that no INSERT can give it.
			rounds := strings.HasPrefix(c.sql, "FLOAT(") || strings.HasPrefix(c.sql, "DOUBLE(")
			return kind(c) != kind(f.columnType) || rounds && c.sql != f.sql
		})
		if c := pick(w.Rand, alike...); w.runf("ALTER TABLE %s MODIFY %s %s", t.name, f.name, c.nullable()) {
			t.fields[i].columnType = c
		}
	case 6:
		if len(t.indexes) > 0 {
			w.runf("DROP INDEX %s ON %s", t.indexes[0], t.name)
			t.indexes = t.indexes[1:]
		} else if name := w.name("i"); w.runf("CREATE INDEX %s ON %s (n)", name, t.name) {
			t.indexes = append(t.indexes, name)
		}
	case 7:
		if name := w.name("t"); w.runf("RENAME TABLE %s TO %s", t.name, name) {
			t.name = name
		}
	case 8:
		if other := pick(w.Rand, w.tables...); other != t && w.runf("RENAME TABLE %s TO swap, %s TO %[1]s, swap TO %[2]s", t.name, other.name) {
			t.name, other.name = other.name, t.name
		}
	case 9:
		if w.runf("TRUNCATE %s", t.name) {
			w.insert(t, "INSERT IGNORE", 10)
		}
	case 10:
		if w.runf("DROP TABLE %s", t.name) {
			w.tables = slices.DeleteFunc(w.tables, func(other *table) bool { return other == t })
		}
	case 11:
		like := &table{w.name("t"), t.keys, slices.Clone(t.fields), slices.Clone(t.indexes), t.parent}
		if w.runf("CREATE TABLE %s LIKE %s", like.name, t.name) {
			w.tables = append(w.tables, like)
			w.runf("INSERT IGNORE INTO %s (%s) SELECT %[2]s FROM %s", like.name, t.columns(), t.name)
		}
	default:
		w.create()
	}
}

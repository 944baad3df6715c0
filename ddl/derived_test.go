package ddl_test

import (
	"slices"
	"strings"
	"testing"

	"millrace/ddl"
	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
	"millrace/test/testenv"
)

// TestDerivedSchemas renders what processors, routes and Kafka make of a table,
// both afresh and as an ALTER of the table itself.
func TestDerivedSchemas(t *testing.T) {
	const id, mail, qty, twice, note = 0, 1, 2, 3, 4
	for _, name := range []string{"mysql84", "mariadb"} {
		target := connect(t, name)
		for title, test := range map[string]struct {
			process   func(s *change.Schema)
			has, lack []string
		}{
			"a dropped column": {func(s *change.Schema) { s.Columns = slices.Delete(s.Columns, qty, qty+1) },
				[]string{"KEY `mail`"}, []string{"GENERATED", "CHECK", "`by_qty`"}},
			"swapped names": {func(s *change.Schema) { s.Columns[qty].Name, s.Columns[note].Name = "note", "qty" },
				[]string{"(`note` * 2)", "(`note` > 0)", "`by_qty` (`note`)"}, nil},
			"a masked column": {func(s *change.Schema) { s.Columns[mail].SQL, s.Columns[mail].Computed = nil, true },
				[]string{"`mail` longtext"}, []string{"KEY `mail`"}},
			"a widened column": {func(s *change.Schema) { s.Columns[mail].SQL = nil }, []string{"  KEY `mail` (`mail`(255))"}, nil},
			"a masked key": {func(s *change.Schema) {
				s.Columns[id] = change.Column{ID: 1, Name: "id", Type: change.String, Computed: true}
			},
				[]string{"`id` varchar(768)", "PRIMARY KEY (`id`)"}, []string{"AUTO_INCREMENT"}},
			"an origin in the key": {func(s *change.Schema) {
				s.Columns = append(s.Columns, change.Column{ID: change.FirstComputedID, Name: "shard", Type: change.String, Computed: true})
				s.Key = []int{len(s.Columns) - 1, id}
			}, []string{"PRIMARY KEY (`shard`, `id`)", "KEY `source_key` (`id`)", "AUTO_INCREMENT"}, nil},
			"no origin": {func(s *change.Schema) {
				s.SQL, s.Columns, s.Key = nil, nil, []int{int(change.String) - 1, int(change.Bytes) - 1, int(change.Long) - 1}
				for kind := change.Boolean; kind <= change.JSON; kind++ {
					s.Columns = append(s.Columns, change.Column{ID: 10 + int(kind), Name: "`" + kind.String(), Type: kind, Precision: 9, Scale: 3, Nullable: true})
				}
			}, []string{"varchar(383)", "varbinary(1532) NOT NULL", "decimal(9,3)", "```timestamp` datetime(3)"}, nil},
		} {
			t.Run(name+"/"+title, func(t *testing.T) {
				table := change.TableName{Database: target.Database(t), Name: "t"}
				must(t, target.conn.Exec(t.Context(), "CREATE TABLE "+dialect.Table(table)+" (id int auto_increment primary key, mail varchar(50) unique, "+
					"qty int, twice int as (qty * 2) stored, note text, key by_qty (qty), check (qty > 0))"))
				before, err := ddl.Read(t.Context(), target.conn, target.dialect, table)
				must(t, err)
				if !render.Generated(target.dialect, before, twice) || render.Generated(target.dialect, before, qty) {
					t.Error("the target should compute twice, and only that")
				}
				after := before.Clone()
				test.process(after)
				alters, err := render.AlterTable(target.dialect, before, after)
				must(t, err)
				after.Table.Name = "u"
				create, err := render.CreateTable(target.dialect, after)
				must(t, err)
				for _, statement := range append(alters, create) {
					if err := target.conn.Exec(t.Context(), statement); err != nil {
						t.Fatalf("%v\n%s", err, statement)
					}
				}
				for _, text := range slices.Concat(test.has, test.lack) {
					if strings.Contains(create, text) != slices.Contains(test.has, text) {
						t.Errorf("wrong about %q:\n%s", text, create)
					}
				}
				fresh := strings.ReplaceAll(strings.Join(target.catalog(t, after.Table, true), "\n"), "u_chk", "t_chk")
				(&trial{t: t}).equal("the altered table", target.catalog(t, table, true), strings.Split(fresh, "\n"))
			})
		}
	}
}

func TestReadWithOnlySelect(t *testing.T) {
	s := connect(t, "mysql84")
	database := s.Database(t)
	testenv.Exec(t, s.Session(t, database), "create table t(e enum('😀', '?'), s set('a', '😁', '😂'))", "insert into t values (1, 'a,😁,😂')",
		"create view v as select 1", "create user if not exists reader identified by 'reads'", "grant select on "+database+".* to reader")
	conn, err := mysqlconn.Dial(t.Context(), "source", mysqlconn.Address(s.Address), mysqlconn.Account{User: "reader", Password: "reads"})
	must(t, err)
	defer conn.Close()
	read := func(name string) (*change.Schema, error) {
		return ddl.Read(t.Context(), conn, s.dialect, change.TableName{Database: database, Name: name})
	}
	for _, name := range []string{"v", "nothing"} {
		if got, err := read(name); got != nil || err != nil {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	if _, err := read("t"); err == nil || !strings.Contains(err.Error(), "CREATE TEMPORARY TABLES") {
		t.Errorf("with a member that no row holds: %v", err)
	}
	s.Exec(t, "insert into "+database+".t values (2, null)")
	got, err := read("t")
	must(t, err)
	if labels := strings.Join(slices.Concat(got.Columns[0].SQL.Labels, got.Columns[1].SQL.Labels), ""); labels != "😀?a😁😂" {
		t.Errorf("members %q", labels)
	}
}

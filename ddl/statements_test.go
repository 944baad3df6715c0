package ddl_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/dialect"
)

const prelude = "create table t(k int primary key, a int, s varchar(9), key i(a)) ;; create table u(z int) ;; "

func statementLines(t *testing.T) map[int]string {
	text, err := os.ReadFile("testdata/statements.sql")
	must(t, err)
	lines := map[int]string{}
	for i, line := range strings.Split(string(text), "\n") {
		if line == "" || strings.HasPrefix(line, "--") {
			continue
		}
		if !strings.HasPrefix(line, "create table") && !strings.HasPrefix(line, "set") {
			line = prelude + line
		}
		lines[i+1] = line
	}
	return lines
}

// pairs gives each source its targets.
var pairs = map[string][]string{"mysql84": {"mysql80", "mariadb"}, "mysql80": {"mysql84"}, "mariadb": {"mariadb", "mysql84"}}

func eachSource(t *testing.T, test func(*testing.T, *follower)) {
	for source, names := range pairs {
		t.Run(source, func(t *testing.T) {
			var targets []*server
			for _, name := range names {
				targets = append(targets, connect(t, name))
			}
			test(t, follow(t, connect(t, source), targets...))
		})
	}
}

func TestStatements(t *testing.T) {
	lines, refusals := statementLines(t), map[int][]error{}
	eachSource(t, func(t *testing.T, f *follower) {
		for number, line := range lines {
			t.Run(strconv.Itoa(number), func(t *testing.T) {
				r := f.begin(t)
				for statement := range strings.SplitSeq(line, " ;; ") {
					if err := r.run(statement); err != nil {
						refusals[number] = append(refusals[number], err)
						break
					}
					if !t.Failed() && !strings.Contains(line, "discard") {
						r.compare(!strings.HasSuffix(line, "/* differs */"))
					}
				}
				for _, s := range r.history.Tables() { // for the binlog's count of columns
					_ = r.run("insert ignore into " + dialect.Table(s.Table) + " values ()")
				}
			})
		}
	})
	for number, errs := range refusals {
		if len(errs) == len(pairs) {
			t.Errorf("every server refuses line %d: %v", number, errs)
		}
	}
}

func TestNamesFoldAsTheServerDoes(t *testing.T) {
	r := follow(t, connect(t, "mariadb", "--lower-case-table-names=1")).begin(t)
	for _, statement := range []string{"create table Orders(Id int primary key)", "alter table ORDERS add b int",
		"create table Items(o int, foreign key (o) references ORDERS(Id))", "rename table orderS to Sales", "drop table ITEMS"} {
		must(t, r.run(statement))
		r.compare(true)
	}
}

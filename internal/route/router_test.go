package route

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/sink"
	"millrace/transform"
)

// recorder is a session that notes the definitions it is given.
type recorder struct {
	sink.Session
	state checkpoint.Entries
	notes []string
}

func (r *recorder) Write(context.Context, *change.Batch) error { return nil }

func (r *recorder) Commit(_ context.Context, update checkpoint.Entries) error {
	r.state.Apply(update)
	return nil
}

func (r *recorder) Alter(ctx context.Context, statement *change.DDL, update checkpoint.Entries) error {
	for _, c := range statement.Tables {
		switch {
		case c.Action == change.Declare:
		case c.After == nil:
			r.notes = append(r.notes, "drop "+c.Before.Table.String())
		default:
			var columns []string
			for _, column := range c.After.Columns {
				if !column.SQL.Invisible {
					columns = append(columns, column.Name+" "+column.SQL.Type)
				}
			}
			r.notes = append(r.notes, fmt.Sprintf("%s(%s)", c.After.Table, strings.Join(columns, ", ")))
		}
	}
	return r.Commit(ctx, update)
}

// play runs statements, with a restart before each, and returns what the sink heard.
func play(t *testing.T, config Config, statements ...string) []string {
	t.Helper()
	history := ddl.NewHistory(&dialect.Dialect{Flavor: dialect.MySQL, Version: 80400,
		Collations: dialect.NewCollations([]dialect.Collation{{ID: 46, Name: "utf8mb4_bin", Charset: "utf8mb4", Default: true, MaxBytes: 4}})})
	history.PutDatabase("d", "utf8mb4_bin")
	session := &recorder{state: checkpoint.Entries{}}
	for _, statement := range statements {
		chain, chainErr := transform.New(nil)
		r, routerErr := New(config, StopOnEdit, chain, session.state, session, slog.New(slog.DiscardHandler))
		declared := &change.DDL{}
		for _, table := range history.Tables() {
			declared.Tables = append(declared.Tables, change.TableChange{Action: change.Declare, After: table})
		}
		effect, err := history.Apply(ddl.Statement{Text: []byte(statement), Database: "d"})
		if err := errors.Join(chainErr, routerErr, err, r.Alter(t.Context(), declared, nil)); err != nil {
			t.Fatal(err)
		}
		if err := r.Alter(t.Context(), &change.DDL{Statement: statement, Tables: effect.Changes}, nil); err != nil {
			return append(session.notes, strings.SplitN(err.Error(), "\n", 2)[0])
		}
	}
	return session.notes
}

func routes(t *testing.T, patterns ...string) (config Config) {
	for pair := range slices.Chunk(patterns, 2) {
		var r Route
		if err := errors.Join(r.From.UnmarshalText([]byte(pair[0])), r.To.UnmarshalText([]byte(pair[1])), r.Validate()); err != nil {
			t.Fatal(err)
		}
		config.Routes = append(config.Routes, r)
	}
	return config
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestADDLOnShardsAppliesOnce(t *testing.T) {
	expect(t, slices.Compact(play(t, routes(t, "d.t_*", "d.t"),
		"CREATE TABLE t_0 (id INT PRIMARY KEY, a INT)", "CREATE TABLE t_1 LIKE t_0",
		"ALTER TABLE t_1 ADD b INT", "ALTER TABLE t_0 ADD b INT",
		"ALTER TABLE t_1 RENAME COLUMN a TO c", "ALTER TABLE t_0 RENAME COLUMN a TO c",
		"ALTER TABLE t_1 MODIFY b BIGINT", "ALTER TABLE t_0 MODIFY b BIGINT",
		"ALTER TABLE t_0 DROP c", "ALTER TABLE t_1 DROP c",
		"DROP TABLE t_0", "DROP TABLE t_1")),
		"d.t(id int, a int)", "d.t(id int, a int, b int)", "d.t(id int, c int, b int)", "d.t(id int, c int, b bigint)", "d.t(id int, b bigint)", "drop d.t")
}

func TestAnIgnoredDDLStaysIgnored(t *testing.T) {
	var config Config
	config.DDL.AddColumn, config.DDL.RenameColumn = ddl.Ignore, ddl.Ignore
	got := play(t, config, "CREATE TABLE t (id INT PRIMARY KEY, a INT)", "ALTER TABLE t ADD b INT, RENAME COLUMN a TO c",
		"ALTER TABLE t MODIFY b BIGINT, MODIFY c BIGINT", "ALTER TABLE t DROP c")
	expect(t, slices.Compact(got), "d.t(id int, a int)", "d.t(id int, a bigint)", "d.t(id int)")
}

func TestWhatATargetCannotRepeatIsCopied(t *testing.T) {
	expect(t, play(t, Config{}, "CREATE TABLE t (id INT PRIMARY KEY)", "ALTER TABLE t ADD u CHAR(36) DEFAULT (UUID())"), "d.t(id int)", ErrRecopy.Error())
}

func TestTwoTablesNeverShareATargetByAccident(t *testing.T) {
	expect(t, play(t, routes(t, "d.a", "d.b"), "CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b LIKE a"), "d.b(id int)", "d.a and d.b are both routed to d.b")
}

func TestStarsRepeat(t *testing.T) {
	config := routes(t, "shard_*.orders_*", "all_*.orders", "*.*", "copy_*.*_v2")
	for from, want := range map[string]string{"shard_1.orders_7": "all_1.orders", "shop.users": "copy_shop.users_v2"} {
		target := config.Target(change.ParseTableName(from))
		if merged, _ := config.merging(target); target.String() != want || merged != (want == "all_1.orders") {
			t.Errorf("%s goes to %s, merged %v", from, target, merged)
		}
	}
}

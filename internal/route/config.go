package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/fault"
)

// Config is the part of a pipeline file that decides what the target looks like.
type Config struct {
	Routes []Route   `yaml:"routes"`
	DDL    ddl.Rules `yaml:"ddl"`
	DML    []DMLRule `yaml:"dml"`
	// KeepsExisting says that target tables may hold rows from elsewhere.
	KeepsExisting bool
}

// Route sends the tables that match From to To. A star in To repeats the matching
// star of From, counted within the database's name and within the table's.
type Route struct {
	From change.Pattern `yaml:"from,required"`
	To   change.Pattern `yaml:"to,required"`
	// Origin makes the origin columns of a merged table visible, and adds them
	// even where the route merges nothing.
	Origin bool `yaml:"origin"`
}

// Validate checks that To names a table for every match of From.
func (r *Route) Validate() error {
	from, to := stars(r.From), stars(r.To)
	switch {
	case r.From.Excludes() || r.To.Excludes():
		return fault.Fix(errors.New(`a route cannot start with "!"`), "leave tables out under source.tables")
	case !strings.Contains(r.To.String(), "."):
		return fault.Fix(fmt.Errorf("to: %q names no database", r.To), `write it as "database.table" or "database.*"`)
	case to[0] > from[0] || to[1] > from[1]:
		return fault.Fix(fmt.Errorf("%q has a star that %q does not", r.To, r.From), "a star in `to` repeats one of `from`, on the same side of the dot")
	}
	return nil
}

// stars counts a pattern's stars before and after the dot.
func stars(p change.Pattern) [2]int {
	name := change.ParseTableName(p.String())
	if name.Database == "" {
		name.Database = "*"
	}
	return [2]int{strings.Count(name.Database, "*"), strings.Count(name.Name, "*")}
}

// Target returns the name that the first matching route gives to a table.
func (c *Config) Target(table change.TableName) change.TableName {
	for _, r := range c.Routes {
		if r.From.Matches(table) {
			inDatabase, inName := r.From.Stars(table)
			to := change.ParseTableName(strings.TrimSpace(r.To.String()))
			return change.TableName{Database: fillStars(to.Database, inDatabase), Name: fillStars(to.Name, inName)}
		}
	}
	return table
}

func fillStars(template string, values []string) string {
	parts := strings.Split(template, "*")
	for i := range parts[1:] {
		parts[i] += values[i]
	}
	return strings.Join(parts, "")
}

// IsTarget reports whether some route could write to that table.
func (c *Config) IsTarget(table change.TableName) bool {
	return slices.ContainsFunc(c.Routes, func(r Route) bool { return r.To.Matches(table) })
}

// merging tells from the routes alone whether several tables can reach a target,
// so that its key never has to change when a second one appears.
func (c *Config) merging(target change.TableName) (merged, visible bool) {
	seen := map[string]bool{}
	for _, r := range c.Routes {
		if r.To.Matches(target) {
			from := stars(r.From)
			if !strings.Contains(r.From.String(), ".") {
				from[0] = stars(r.To)[0] // a topic has no database
			}
			merged = merged || r.Origin || from != stars(r.To) || seen[r.To.String()]
			visible = visible || r.Origin
			seen[r.To.String()] = true
		}
	}
	return merged, visible
}

// DMLRule changes what inserts, updates and deletes do to some tables.
type DMLRule struct {
	Tables     change.Patterns `yaml:"tables" json:"-"`
	Ignore     []Operation     `yaml:"ignore" json:"ignore,omitempty"`
	SoftDelete bool            `yaml:"soft_delete" json:"soft_delete,omitempty"`
	ChangeLog  bool            `yaml:"change_log" json:"change_log,omitempty"`
}

// Validate refuses settings that contradict each other.
func (r *DMLRule) Validate() error {
	if r.SoftDelete && (r.ChangeLog || r.ignores(change.Delete)) {
		return fault.Fix(errors.New("soft_delete goes with neither change_log nor ignored deletes"), "keep one of them")
	}
	return nil
}

func (r *DMLRule) ignores(op change.Op) bool { return slices.Contains(r.Ignore, Operation(op)) }

// retains reports whether the rule keeps rows, or values, that the source has lost.
func (r *DMLRule) retains() bool { return r.SoftDelete || r.ChangeLog || len(r.Ignore) > 0 }

// dmlRule returns the first rule for a table.
func (c *Config) dmlRule(table change.TableName) DMLRule {
	for _, r := range c.DML {
		if r.Tables.Selects(table) {
			return r
		}
	}
	return DMLRule{}
}

// Operation is an operation that a rule can ignore.
type Operation change.Op

// UnmarshalText reads insert, update or delete.
func (o *Operation) UnmarshalText(text []byte) error {
	for _, op := range []change.Op{change.Insert, change.Update, change.Delete} {
		if op.String() == string(text) {
			*o = Operation(op)
			return nil
		}
	}
	return fault.Fix(fmt.Errorf("unknown operation %q", text), "write insert, update or delete")
}

// MarshalText returns the operation's name.
func (o Operation) MarshalText() ([]byte, error) { return []byte(change.Op(o).String()), nil }

// EditChoice is the user's answer to a pipeline file that now gives a table other
// rows than those it has written.
type EditChoice uint8

// The answers.
const (
	StopOnEdit EditChoice = iota
	RecopyOnEdit
	AcceptEdit
)

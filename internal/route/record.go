package route

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/source"
	"millrace/transform"
)

const (
	recordPrefix   = "ddl/"
	recordCountKey = "ddl_count"
	// keptRecords bounds the state. The log has every record.
	keptRecords = 1000
)

// Record says what was done with one DDL of the source.
type Record struct {
	Time      time.Time `json:"time"`
	At        string    `json:"at"`
	Statement string    `json:"statement"`
	Outcomes  []string  `json:"outcomes"`
}

func recordKey(number int64) string { return fmt.Sprintf("%s%012d", recordPrefix, number) }

func (p *plan) record() {
	if p.ddl.Statement == "" || len(p.outcomes) == 0 {
		return
	}
	const most = 20
	if extra := len(p.outcomes) - most; extra > 0 {
		p.outcomes = append(p.outcomes[:most], fmt.Sprintf("and %d more", extra))
	}
	record := Record{time.Now().UTC(), p.ddl.At, brief(p.ddl.Statement), p.outcomes}
	p.log.Info("ddl", "at", record.At, "statement", record.Statement, "outcome", strings.Join(record.Outcomes, "; "))
	p.records++
	p.marks[recordCountKey], p.marks[recordKey(p.records)] = strconv.FormatInt(p.records, 10), checkpoint.Encode(record)
	if p.records > keptRecords {
		p.marks[recordKey(p.records-keptRecords)] = ""
	}
}

// brief puts a statement on one line of bounded length.
func brief(statement string) string {
	const most = 400
	line := []rune(strings.Join(strings.Fields(statement), " "))
	if len(line) > most {
		return string(line[:most]) + "..."
	}
	return string(line)
}

// Records lists the stored DDL records, oldest first.
func Records(stored checkpoint.Entries) ([]Record, error) {
	var records []Record
	for key, entry := range stored.Under(recordPrefix) {
		record, err := checkpoint.Decode[Record](recordPrefix+key, entry)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// Inspect returns a router that only tells what the stored state says.
func Inspect(stored checkpoint.Entries) (*Router, error) {
	return New(Config{}, StopOnEdit, nil, stored, nil, slog.New(slog.DiscardHandler))
}

// Table is the state of one source table.
type Table struct {
	Source, Target change.TableName
	Phase          Phase
}

// Phase is what the pipeline is doing with a table.
type Phase string

// The phases.
const (
	Streaming  Phase = "streaming"
	Copying    Phase = "copying"
	Waiting    Phase = "waiting for a copy"
	Ignored    Phase = "ignored"
	Deselected Phase = "no longer selected"
)

// Tables lists the source tables that the router knows, by name.
func (r *Router) Tables() []Table {
	var tables []Table
	for _, b := range r.bindingsWhere(func(*binding) bool { return true }) {
		table := Table{b.Source, b.Target, Streaming}
		switch {
		case b.Ignored:
			table.Phase = Ignored
		case b.Deselected:
			table.Phase = Deselected
		case b.Stale || r.stored[source.RecopyKey(b.Source)] != "":
			table.Phase = Waiting
		case b.Copy != "":
			table.Phase = Copying
		}
		tables = append(tables, table)
	}
	return tables
}

// Mirror is a target table, as far as it should equal its processed sources.
type Mirror struct {
	Sources []change.TableName
	// Schema has the columns that every source fills, and the key.
	Schema *change.Schema
	// DeletedFlag names the column that marks rows which the source has deleted.
	DeletedFlag string
	// Exempt says why the table cannot be compared, if it cannot.
	Exempt string
}

// Mirrors lists the target tables that have a source, by name.
func (r *Router) Mirrors() []Mirror {
	byTarget := map[change.TableName][]Table{}
	for _, table := range r.Tables() {
		if table.Phase != Ignored {
			byTarget[table.Target] = append(byTarget[table.Target], table)
		}
	}
	var mirrors []Mirror
	for _, target := range slices.SortedFunc(maps.Keys(byTarget), change.TableName.Compare) {
		definition := r.targets[target]
		m := Mirror{Schema: definition.Clone()}
		for _, table := range byTarget[target] {
			b := r.bindings[table.Source]
			m.Sources = append(m.Sources, b.Source)
			filled := map[int]bool{databaseID: true, tableID: true}
			for _, column := range b.Shape.Columns {
				filled[b.targetID(column.ID)] = !slices.Contains(b.Retired, column.ID)
			}
			m.Schema.Columns = slices.DeleteFunc(m.Schema.Columns, func(c change.Column) bool { return !filled[c.ID] })
			switch rule := b.Settings.DML; {
			case table.Phase != Streaming:
				m.Exempt = "it is " + string(table.Phase)
			case rule.ChangeLog || len(rule.Ignore) > 0:
				m.Exempt = "a dml rule makes it differ"
			case b.Kept && len(b.Retired) == 0:
				m.Exempt = "it keeps rows, because a ddl rule ignored their removal"
			case rule.SoftDelete:
				m.DeletedFlag = definition.Columns[definition.FindID(deletedID)].Name
			}
		}
		for i, column := range definition.Key {
			m.Schema.Key[i] = m.Schema.FindID(definition.Columns[column].ID)
		}
		mirrors = append(mirrors, m)
	}
	return mirrors
}

// Check plans the target for the given tables as on a first run. It returns the
// definitions, and every problem with the routes and rules.
func Check(config Config, chain *transform.Chain, tables []*change.Schema) ([]*change.Schema, []error) {
	r, err := New(config, StopOnEdit, chain, nil, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, []error{err}
	}
	p := r.newPlan(&change.DDL{})
	var problems []error
	for _, table := range tables {
		if err := p.declare(table); err != nil {
			problems = append(problems, err)
		}
	}
	if len(problems) == 0 {
		problems = r.linkLanes()
	}
	return slices.SortedFunc(maps.Values(r.targets), func(a, b *change.Schema) int { return a.Table.Compare(b.Table) }), problems
}

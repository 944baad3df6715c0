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

// Table is the state of one source table.
type Table struct {
	Source, Target change.TableName
	Phase          Phase
	// Mirrors says that the target should hold the processed rows and no others,
	// apart from other shards' and those marked as deleted.
	Mirrors bool
}

// Phase is what the pipeline is doing with a table.
type Phase string

// The phases.
const (
	Streaming Phase = "streaming"
	Copying   Phase = "copying"
	Waiting   Phase = "waiting for a copy"
	Ignored   Phase = "ignored"
)

// Tables lists the source tables that the router knows, by name.
func (r *Router) Tables() []Table {
	var tables []Table
	for _, b := range r.bindingsWhere(func(*binding) bool { return true }) {
		table := Table{b.Source, b.Target, Streaming, !b.Kept && !b.Settings.DML.ChangeLog && len(b.Settings.DML.Ignore) == 0}
		switch {
		case b.Ignored:
			table.Phase = Ignored
		case b.Stale || r.stored[source.RecopyKey(b.Source)] != "":
			table.Phase = Waiting
		case b.Copy != "":
			table.Phase = Copying
		}
		tables = append(tables, table)
	}
	return tables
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

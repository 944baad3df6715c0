package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/transform"
)

// preview holds the flags that sample and simulate share.
type preview struct {
	from   moment
	limit  int
	tables []string
	reveal bool
}

func (v *preview) addFlags(command *cobra.Command) {
	command.Flags().Var(&v.from, "from", "a time, or how long ago, such as 15m; without it a topic's oldest records, or a table's rows")
	command.Flags().IntVar(&v.limit, "limit", 10, "the most records to read")
	command.Flags().StringSliceVar(&v.tables, "table", nil, "read only these tables of a database")
	command.Flags().BoolVar(&v.reveal, "reveal", false, "show masked fields, and what they were parsed from")
}

// moment is the value of --from.
type moment struct{ time.Time }

func (m *moment) String() string { return "" }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) error {
	at, ok := change.ParseTime(text)
	if ago, err := time.ParseDuration(text); err == nil {
		at, ok = time.Now().Add(-ago.Abs()), true
	}
	if m.Time = at; !ok {
		return errors.New("write a time such as 2026-05-01T08:00:00+08:00, or a duration such as 15m")
	}
	return nil
}

// read returns a sample, and the processors as they would be for it.
func (v *preview) read(ctx context.Context, p *pipeline.Pipeline) ([]pipeline.Record, *transform.Chain, error) {
	if v.limit < 1 {
		return nil, nil, fault.Invalid(fault.Fix(errors.New("--limit is below 1"), "give the most records to read"))
	}
	only := make(change.Patterns, len(v.tables))
	for i, table := range v.tables {
		if err := only[i].UnmarshalText([]byte(table)); err != nil {
			return nil, nil, fault.Invalid(err)
		}
	}
	sample, err := p.Sample(ctx, v.from.Time, only, v.limit)
	if err != nil {
		return nil, nil, err
	}
	chain, err := p.ChainFor(ctx, sample)
	return sample, chain, err
}

// trace returns the places of a table's rows, with what must be hidden at each. A mask
// whose `tables` are misspelt would hide nothing, so then the whole source is hidden.
func (v *preview) trace(chain *transform.Chain, table *change.Schema, sound bool) []transform.Point {
	points := chain.Trace(table)
	for i := range points {
		if v.reveal {
			points[i].Secret = nil
		} else if !sound && chain.Masks() {
			points[i].Secret = slices.Repeat([]bool{true}, len(points[i].Secret))
		}
	}
	return points
}

// shownChange is a change as previews print it in JSON.
type shownChange struct {
	Table  string          `json:"table,omitempty"`
	Stream string          `json:"stream,omitempty"`
	Offset int64           `json:"offset"`
	Time   time.Time       `json:"time,omitzero"`
	Op     string          `json:"op,omitempty"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Changed lists the fields that a processor made or changed.
	Changed []string `json:"changed,omitempty"`
	Reason  string   `json:"reason,omitempty"`
}

// placeOf shows where a change was read, and none of its values.
func placeOf(stream string, c *change.Change) shownChange {
	shown := shownChange{Table: c.Schema.Table.String(), Stream: stream, Offset: c.Offset}
	if c.Time > 0 {
		shown.Time = time.UnixMicro(c.Time).UTC()
	}
	return shown
}

func showChange(stream string, c *change.Change, hidden []bool) (shownChange, error) {
	shown := placeOf(stream, c)
	var beforeErr, afterErr error
	shown.Op = c.Op.String()
	shown.Before, beforeErr = rowJSON(c.Schema, c.Before, hidden)
	shown.After, afterErr = rowJSON(c.Schema, c.After, hidden)
	return shown, errors.Join(beforeErr, afterErr)
}

func (s shownChange) position() string {
	if s.Stream == "" {
		return "-"
	}
	return s.Stream + ":" + strconv.FormatInt(s.Offset, 10)
}

func (s shownChange) clock() string {
	if s.Time.IsZero() {
		return "-"
	}
	return s.Time.Format(time.RFC3339)
}

// runsOf splits a sample by the version of the table, in order of appearance.
func runsOf(sample []pipeline.Record) (runs [][]pipeline.Record) {
	for _, r := range sample {
		at := slices.IndexFunc(runs, func(run []pipeline.Record) bool { return run[0].Schema == r.Schema })
		if at < 0 {
			at, runs = len(runs), append(runs, nil)
		}
		runs[at] = append(runs[at], r)
	}
	return runs
}

func (a *app) sampleCommand() *cobra.Command {
	var v preview
	command := a.fileCommand("sample FILE", "Print records of the source", cobra.ExactArgs(1),
		func(ctx context.Context, p *pipeline.Pipeline, _ []string) error { return a.sample(ctx, p, &v) })
	v.addFlags(command)
	return command
}

func (a *app) sample(ctx context.Context, p *pipeline.Pipeline, v *preview) error {
	sample, chain, err := v.read(ctx, p)
	if err != nil {
		return err
	}
	if len(sample) == 0 {
		_, _ = fmt.Fprintln(a.stderr, "(no records)")
		return nil
	}
	sound := !chain.Masks() || len(chain.Check(p.Source.Check(ctx).Tables)) == 0
	var tables, lines []string
	hides := false
	for _, run := range runsOf(sample) {
		schema := run[0].Schema
		hidden := v.trace(chain, schema, sound)[0].Secret
		rows := [][]string{append([]string{"POSITION", "TIME", "OP"}, schema.Names()...)}
		for _, r := range run {
			shown, err := showChange(r.Stream, &r.Change, hidden)
			if err != nil {
				return err
			}
			if r.Reason != nil {
				shown.Op, shown.Reason = "unreadable", r.Reason.Error()
			}
			cells, _ := spell(tableFormat, schema, r.Image(), hidden) // showChange has read them
			rows, lines = append(rows, append([]string{shown.position(), shown.clock(), shown.Op}, cells...)), append(lines, checkpoint.Encode(shown))
		}
		tables, hides = append(tables, printable(schema.Table.String())+"\n"+grid(rows)), hides || slices.Contains(hidden, true)
	}
	if hides {
		defer fmt.Fprintln(a.stderr, "(masked fields and what they are parsed from are hidden; --reveal shows them)")
	}
	return a.print(strings.Join(tables, "\n"), strings.Join(lines, "\n"))
}

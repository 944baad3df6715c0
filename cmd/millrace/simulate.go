package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/sink"
	"millrace/transform"
)

const (
	// changedMark precedes a cell that a processor made or changed.
	changedMark = "»"
	cellWidth   = 40
)

// simulation is what simulate prints.
type simulation struct {
	Steps   []simulatedStep `json:"steps"`
	Targets []target        `json:"targets"`
	Dirty   []shownChange   `json:"dirty"`
	// Written counts the rows that went into a sandbox.
	Written *int64 `json:"written,omitempty"`
}

// simulatedStep is the sample of one table after one processor, or at the source.
type simulatedStep struct {
	Table     string        `json:"table"`
	Processor string        `json:"processor"`
	Rows      []shownChange `json:"rows"`
	cells     [][]string
}

type target struct {
	Source  string    `json:"source"`
	Table   string    `json:"table"`
	DDL     string    `json:"ddl"`
	Mapping []mapping `json:"mapping"`
}

// mapping is one column of a target, with the source's fields that feed it.
type mapping struct {
	Column string   `json:"column"`
	Type   string   `json:"type"`
	From   []string `json:"from"`
}

func (a *app) simulateCommand() *cobra.Command {
	var v preview
	var into string
	command := &cobra.Command{
		Use:   "simulate FILE",
		Short: "Show what each processor and the sink would make of a sample",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.simulate(command.Context(), args[0], &v, into)
		},
	}
	v.addFlags(command)
	command.Flags().StringVar(&into, "into", "", "also write the sample to this database on the sink's server, or to this warehouse")
	return command
}

func (a *app) simulate(ctx context.Context, path string, v *preview, into string) error {
	p, err := load(path, a.logger(a.stderr))
	if err != nil {
		return err
	}
	report := p.Source.Check(ctx)
	if len(report.Problems) > 0 {
		return errors.Join(report.Problems...)
	}
	sample, chain, err := v.read(ctx, p)
	if err != nil {
		return err
	}
	if problems := chain.Check(report.Tables); len(problems) > 0 {
		return errors.Join(problems...)
	}
	definitions, problems := route.Check(p.Rules, chain, report.Tables)
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	s := &simulation{Steps: []simulatedStep{}, Dirty: []shownChange{}}
	for _, run := range runsOf(sample) {
		if err := s.follow(chain, v, run); err != nil {
			return err
		}
	}
	for _, table := range report.Tables {
		if len(sample) > 0 && !slices.ContainsFunc(sample, func(r pipeline.Record) bool { return r.Schema.Table == table.Table }) {
			continue
		}
		at := slices.IndexFunc(definitions, func(d *change.Schema) bool { return d.Table == p.Rules.Target(table.Table) })
		if err := s.describe(ctx, p, chain, table, definitions[at]); err != nil {
			return err
		}
	}
	if into != "" {
		if err := s.load(ctx, p, path, into, sample); err != nil {
			return err
		}
	}
	return a.print(s.text(len(sample), into), checkpoint.Encode(s))
}

func (s *simulation) addDirty(stream string, c *change.Change, reason error) {
	shown := placeOf(stream, c)
	shown.Reason = reason.Error()
	if !slices.ContainsFunc(s.Dirty, func(d shownChange) bool { return d.position() == shown.position() && d.Reason == shown.Reason }) {
		s.Dirty = append(s.Dirty, shown)
	}
}

// follow takes records of one version of a table through the processors.
func (s *simulation) follow(chain *transform.Chain, v *preview, records []pipeline.Record) error {
	earlier := make([][]change.Change, len(records)) // each record at the last place
	for i, r := range records {
		out := &change.Batch{Rejected: []change.Rejected{{Reason: r.Reason}}}
		if r.Reason == nil {
			out = &change.Batch{Changes: []change.Change{r.Change}}
			if err := chain.Apply(out); err != nil {
				return err
			}
		}
		for _, rejected := range out.Rejected {
			s.addDirty(r.Stream, &r.Change, rejected.Reason)
		}
		earlier[i] = []change.Change{r.Change}
	}
	if records[0].Reason != nil {
		return nil
	}
	for _, point := range v.trace(chain, records[0].Schema, true) {
		step := simulatedStep{point.Schema.Table.String(), cmp.Or(point.Name, "source"), []shownChange{}, [][]string{append([]string{"POSITION", "OP"}, point.Schema.Names()...)}}
		for i, r := range records {
			out := &change.Batch{Changes: []change.Change{r.Change}}
			if err := point.Chain.Apply(out); err != nil {
				return err
			}
			if len(out.Changes) == 0 && len(earlier[i]) > 0 {
				fate := "(filtered out)"
				if len(out.Rejected) > 0 {
					fate = "(dirty)"
				}
				step.cells = append(step.cells, []string{placeOf(r.Stream, &r.Change).position(), fate})
			}
			for _, c := range out.Changes {
				at := slices.IndexFunc(earlier[i], func(was change.Change) bool { return was.Part == c.Part })
				if err := step.add(r.Stream, &c, &earlier[i][max(at, 0)], point.Secret); err != nil {
					return err
				}
			}
			earlier[i] = out.Changes
		}
		s.Steps = append(s.Steps, step)
	}
	return nil
}

func (s *simulatedStep) add(stream string, c, earlier *change.Change, hidden []bool) error {
	shown, err := showChange(stream, c, hidden)
	if err != nil {
		return err
	}
	cells, _ := spell(tableFormat, c.Schema, c.Image(), hidden) // showChange has read them
	for i, column := range c.Schema.Columns {
		cells[i] = runewidth.Truncate(cells[i], cellWidth, "…")
		if was := earlier.Schema.FindID(column.ID); was < 0 || !earlier.Image()[was].Equal(c.Image()[i]) {
			cells[i], shown.Changed = changedMark+cells[i], append(shown.Changed, column.Name)
		}
	}
	s.Rows, s.cells = append(s.Rows, shown), append(s.cells, append([]string{shown.position(), shown.Op}, cells...))
	return nil
}

// describe adds a table's target.
func (s *simulation) describe(ctx context.Context, p *pipeline.Pipeline, chain *transform.Chain, table, definition *change.Schema) error {
	bound, err := chain.Bind(table)
	if err != nil {
		return err
	}
	definition = definition.Clone()
	definition.Table = p.Target(table.Table)
	t := target{Source: table.Table.String(), Table: definition.Table.String()}
	var columns []string
	for _, column := range definition.Columns {
		m := mapping{column.Name, transform.Type{Kind: column.Type, Precision: column.Precision, Scale: column.Scale}.String(), []string{}}
		if at := bound.Output.Find(column.Name); at >= 0 {
			m.From = bound.Sources(table, at)
		}
		t.Mapping, columns = append(t.Mapping, m), append(columns, strconv.Quote(m.Column)+" "+m.Type)
	}
	if len(definition.Key) > 0 {
		columns = append(columns, "PRIMARY KEY ("+strings.Join(definition.KeyNames(), ", ")+")")
	}
	t.DDL = "CREATE TABLE " + t.Table + " (\n  " + strings.Join(columns, ",\n  ") + "\n)"
	if previewer, ok := p.Sink.(sink.Previewer); ok {
		if t.DDL, err = previewer.Definition(ctx, definition); err != nil {
			return err
		}
	}
	s.Targets = append(s.Targets, t)
	return nil
}

func (s *simulation) text(records int, into string) string {
	var text strings.Builder
	for _, step := range s.Steps {
		fmt.Fprintf(&text, "== %s: %s\n%s\n", printable(step.Table), step.Processor, grid(step.cells))
	}
	for _, t := range s.Targets {
		rows := [][]string{{"COLUMN", "TYPE", "FROM"}}
		for _, m := range t.Mapping {
			rows = append(rows, []string{m.Column, m.Type, cmp.Or(strings.Join(m.From, ", "), "-")})
		}
		fmt.Fprintf(&text, "== %s -> %s\n%s\n%s\n\n", printable(t.Source), printable(t.Table), grid(rows), t.DDL)
	}
	for _, d := range s.Dirty {
		fmt.Fprintf(&text, "dirty: %s at %s: %s\n", printable(d.Table), d.position(), d.Reason)
	}
	fmt.Fprintf(&text, "%s read, %d dirty; %s marks what a processor made or changed\n", count(records, "record"), len(s.Dirty), changedMark)
	if s.Written != nil {
		fmt.Fprintf(&text, "%s written to %s\n", count(int(*s.Written), "row"), into)
	}
	return text.String()
}

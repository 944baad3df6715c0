package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/checkpoint"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/source"
)

// operatorCommands work on the state in the sink, whether or not the pipeline runs.
func (a *app) operatorCommands() []*cobra.Command {
	return []*cobra.Command{
		a.fileCommand("status FILE", "Print the tables, the position, recent DDL and the last stop", cobra.ExactArgs(1), a.status),
		a.fileCommand("recopy FILE [TABLE...]", "Have source tables copied again; with no table, all of them, from the source's head", cobra.MinimumNArgs(1), a.recopy),
		a.fileCommand("skip-ddl FILE", "Pass the statement at which the pipeline stopped", cobra.ExactArgs(1), a.skipDDL),
		a.positionCommand(),
		a.verifyCommand(),
	}
}

// fileCommand is a command whose first argument is a pipeline file.
func (a *app) fileCommand(use, short string, args cobra.PositionalArgs, run func(context.Context, *pipeline.Pipeline, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: func(command *cobra.Command, args []string) error {
		p, err := load(args[0], a.logger(a.stderr))
		if err != nil {
			return err
		}
		return run(command.Context(), p, args[1:])
	}}
}

// storedState returns the state of a pipeline that has run.
func storedState(ctx context.Context, p *pipeline.Pipeline) (checkpoint.State, error) {
	view, err := p.Sink.View(ctx)
	if err != nil {
		return checkpoint.State{}, err
	}
	defer view.Close()
	if view.State().Epoch == 0 {
		return checkpoint.State{}, fault.Fix(fmt.Errorf("the sink holds no state for the pipeline %s", p.Name), "start it with `millrace run`")
	}
	return view.State(), nil
}

// amend stores the update that edit derives from the state, again if a running
// pipeline commits in between.
func amend(ctx context.Context, p *pipeline.Pipeline, edit func(checkpoint.Entries) (checkpoint.Entries, error)) error {
	for {
		state, err := storedState(ctx, p)
		if err != nil {
			return err
		}
		update, err := edit(state.Entries)
		if err != nil {
			return err
		}
		if err := p.Sink.Amend(ctx, state.Version, update); !errors.Is(err, checkpoint.ErrStale) {
			return err
		}
	}
}

func knownTables(stored checkpoint.Entries) ([]route.Table, error) {
	router, err := route.Inspect(stored)
	if err != nil {
		return nil, err
	}
	return router.Tables(), nil
}

func (a *app) recopy(ctx context.Context, p *pipeline.Pipeline, names []string) error {
	var chosen []string
	err := amend(ctx, p, func(stored checkpoint.Entries) (checkpoint.Entries, error) {
		tables, err := knownTables(stored)
		if err != nil {
			return nil, err
		}
		update := checkpoint.Entries{}
		var known []string
		chosen = nil
		for _, table := range tables {
			if known = append(known, table.Source.String()); len(names) == 0 && table.Phase != route.Ignored && table.Phase != route.Deselected || slices.Contains(names, table.Source.String()) {
				update[source.RecopyKey(table.Source)], chosen = source.Requested, append(chosen, table.Source.String())
			}
		}
		for _, name := range names {
			if !slices.Contains(known, name) {
				return nil, fault.Invalid(fault.Fix(fmt.Errorf("the pipeline has no source table %s", name), "did you mean %s? `millrace status` lists them", fault.Nearest(name, known)))
			}
		}
		if mover, moves := p.Source.(source.Positioner); moves && len(names) == 0 {
			move, err := mover.Move(source.Start{})
			update.Apply(move)
			return update, err
		}
		return update, nil
	})
	if err != nil {
		return err
	}
	return a.print(fmt.Sprintf("%s will be copied again, by the running pipeline or the next run\n", count(len(chosen), "table")),
		checkpoint.Encode(map[string][]string{"recopy": chosen}))
}

func (a *app) skipDDL(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
	var stop checkpoint.Stop
	err := amend(ctx, p, func(stored checkpoint.Entries) (_ checkpoint.Entries, err error) {
		if entry := stored[checkpoint.StopKey]; entry != "" {
			stop, err = checkpoint.Decode[checkpoint.Stop](checkpoint.StopKey, entry)
		}
		if err == nil && stop.At == "" {
			err = fault.Fix(errors.New("the pipeline has not stopped at a statement that can be skipped"), "see `millrace status`")
		}
		return checkpoint.Entries{checkpoint.SkipKey: stop.At}, err
	})
	if err != nil {
		return err
	}
	return a.print(fmt.Sprintf("the next run passes the statement at %s\n", stop.At), checkpoint.Encode(map[string]string{"skip": stop.At}))
}

type statusResult struct {
	Name     string           `json:"name"`
	Position string           `json:"position,omitempty"`
	Stop     *checkpoint.Stop `json:"stop,omitempty"`
	Tables   []tableStatus    `json:"tables"`
	DDL      []route.Record   `json:"ddl"`
}

type tableStatus struct {
	Source string      `json:"source"`
	Target string      `json:"target"`
	Phase  route.Phase `json:"phase"`
}

func (a *app) status(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
	state, err := storedState(ctx, p)
	if err != nil {
		return err
	}
	result := statusResult{Name: p.Name, Tables: []tableStatus{}}
	tables, tablesErr := knownTables(state.Entries)
	for _, table := range tables {
		result.Tables = append(result.Tables, tableStatus{table.Source.String(), table.Target.String(), table.Phase})
	}
	var recordsErr, positionErr, stopErr error
	result.DDL, recordsErr = route.Records(state.Entries)
	if positioner, ok := p.Source.(source.Positioner); ok {
		result.Position, positionErr = positioner.Position(state.Entries)
	}
	if entry := state.Entries[checkpoint.StopKey]; entry != "" {
		result.Stop = new(checkpoint.Stop)
		*result.Stop, stopErr = checkpoint.Decode[checkpoint.Stop](checkpoint.StopKey, entry)
	}
	if err := errors.Join(tablesErr, recordsErr, positionErr, stopErr); err != nil {
		return err
	}
	return a.print(result.text(), checkpoint.Encode(result))
}

func (s statusResult) text() string {
	const recentDDL = 20
	text := "pipeline: " + s.Name + "\n"
	if s.Position != "" {
		text += "position: " + s.Position + "\n"
	}
	if s.Stop != nil {
		text += fmt.Sprintf("stopped:  %s: %s\n", s.Stop.Time.Format(time.RFC3339), s.Stop.Reason)
	}
	rows := [][]string{{"SOURCE", "TARGET", "PHASE"}}
	for _, table := range s.Tables {
		rows = append(rows, []string{table.Source, table.Target, string(table.Phase)})
	}
	text += "\n" + grid(rows)
	if len(s.DDL) == 0 {
		return text
	}
	rows = [][]string{{"TIME", "OUTCOME", "DDL"}}
	for _, record := range s.DDL[max(len(s.DDL)-recentDDL, 0):] {
		rows = append(rows, []string{record.Time.Format(time.RFC3339), strings.Join(record.Outcomes, "; "), record.Statement})
	}
	return text + "\n" + grid(rows)
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"millrace/checkpoint"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/internal/verify"
	"millrace/source"
)

func (a *app) verifyCommand() *cobra.Command {
	var repair bool
	command := a.fileCommand("verify FILE", "Compare the target with the processed source, while both are written", cobra.ExactArgs(1),
		func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			different, err := a.verify(ctx, p)
			switch {
			case err != nil || len(different) == 0:
				return err
			case !repair:
				return differenceError(different, "run `millrace verify --repair`")
			}
			if err := repairTables(ctx, p, different); err != nil {
				return err
			}
			if different, err = a.verify(ctx, p); err != nil || len(different) == 0 {
				return err
			}
			return differenceError(different, "under `existing: keep` a repair removes no rows; remove that setting if the target should hold only the source's")
		})
	command.Flags().BoolVar(&repair, "repair", false, "copy the tables that differ again, and verify once more")
	return command
}

func differenceError(different []verify.Result, fix string) error {
	return fault.Fix(fmt.Errorf("the target differs from the source in %s", count(len(different), "table")), "%s", fix)
}

// verify prints the verdict on each table, and returns those that differ.
func (a *app) verify(ctx context.Context, p *pipeline.Pipeline) ([]verify.Result, error) {
	results, err := verify.Run(ctx, p)
	if err != nil {
		return nil, err
	}
	const printed = 100
	byName := map[string]verify.Result{}
	verdicts, keys := [][]string{{"TABLE", "ROWS", "RESULT"}}, [][]string{{"TABLE", "ROW IS", "KEY"}}
	for _, result := range results {
		name, verdict := result.Table.String(), "equal"
		if result.Exempt != "" {
			verdict = "not compared: " + result.Exempt
		} else if result.Differing > 0 {
			verdict = "differs in " + count(int(result.Differing), "row")
		}
		byName[name], verdicts = result, append(verdicts, []string{name, strconv.FormatInt(result.Rows, 10), verdict})
		for _, d := range result.Differences[:min(len(result.Differences), printed)] {
			keys = append(keys, []string{name, string(d.Kind), cmp.Or(d.Key, "(the table has no key)")})
		}
	}
	text := grid(verdicts)
	if len(keys) > 1 {
		text += "\n" + grid(keys)
	}
	return slices.DeleteFunc(results, func(r verify.Result) bool { return r.Differing == 0 }), a.print(text, checkpoint.Encode(byName))
}

// repairTables has the pipeline's own writer copy tables again: the running one, or
// else one that runs here until it has caught up.
func repairTables(ctx context.Context, p *pipeline.Pipeline, different []verify.Result) error {
	update := checkpoint.Entries{}
	for _, result := range different {
		for _, table := range result.Sources {
			update[source.RecopyKey(table)] = source.Requested
		}
	}
	if err := amend(ctx, p, func(checkpoint.Entries) (checkpoint.Entries, error) { return update, nil }); err != nil {
		return err
	}
	p.Log.Info("repairing", "tables", len(update))
	requested, err := storedState(ctx, p)
	const pause = 100 * time.Millisecond
	for unattended := time.Duration(0); err == nil; unattended += pause {
		var state checkpoint.State
		var tables []route.Table
		if state, err = storedState(ctx, p); err == nil {
			tables, err = knownTables(state.Entries)
		}
		if !slices.ContainsFunc(tables, func(t route.Table) bool {
			return update[source.RecopyKey(t.Source)] != "" && t.Phase != route.Streaming
		}) {
			break
		}
		limit, watchErr := absenceLimit(ctx, p)
		if err = watchErr; limit < 0 || state.Counter != requested.Counter {
			requested, unattended = state, 0
		} else if err == nil && unattended > limit {
			return p.Run(ctx, pipeline.Options{UntilCaughtUp: true})
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.New("interrupted; the tables will be copied again by the running pipeline or the next run")
		}
	}
	return err
}

// absenceLimit returns how long the state may stand still before the pipeline counts
// as stopped, or a negative time if it is known to run.
func absenceLimit(ctx context.Context, p *pipeline.Pipeline) (time.Duration, error) {
	switch sink := p.Sink.(type) {
	case interface {
		HasWriter(context.Context) (bool, error)
	}:
		running, err := sink.HasWriter(ctx)
		if running {
			return -1, err
		}
		return 500 * time.Millisecond, err // it may be opening the sink again
	case interface{ CommitInterval() time.Duration }:
		return 2*sink.CommitInterval() + time.Second, nil
	}
	return time.Minute, nil
}

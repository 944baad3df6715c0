package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dirty"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/source"
)

func (a *app) dirtyCommand() *cobra.Command {
	withStore := func(use, short string, args cobra.PositionalArgs, run func(context.Context, *pipeline.Pipeline, *dirty.Store, []string) error) *cobra.Command {
		return a.fileCommand(use, short, args, func(ctx context.Context, p *pipeline.Pipeline, args []string) error {
			store, ok := p.Dirty.(*dirty.Store)
			if !ok {
				return fault.Invalid(fault.Fix(errors.New("the pipeline sets no records aside"), "add a `dirty` section"))
			}
			return run(ctx, p, store, args)
		})
	}
	var accept bool
	replay := withStore("replay FILE", "Try the records again with the file as it is now; this takes a running pipeline over", cobra.ExactArgs(1),
		func(ctx context.Context, p *pipeline.Pipeline, store *dirty.Store, _ []string) error {
			return a.replayDirty(ctx, p, store, accept)
		})
	replay.Flags().BoolVar(&accept, "accept-change", false, "go on with the changed file, and keep the old rows as they are")
	command := &cobra.Command{Use: "dirty", Short: "List, retry or drop the records that were set aside"}
	command.AddCommand(withStore("list FILE", "Print each record's position and reason, and none of its values", cobra.ExactArgs(1), a.listDirty), replay,
		withStore("drop FILE ID...", "Give records up, by the IDs that list prints", cobra.MinimumNArgs(2), a.dropDirty))
	return command
}

func (a *app) listDirty(ctx context.Context, _ *pipeline.Pipeline, store *dirty.Store, _ []string) error {
	rows := [][]string{{"ID", "TABLE", "POSITION", "TIME", "REASON"}}
	listed := 0
	err := store.Each(ctx, func(r dirty.Record) error {
		shown := placeOf(r.Stream, &r.Change)
		if listed, shown.Reason = listed+1, r.Reason; a.format == jsonFormat {
			return a.print("", checkpoint.Encode(struct {
				ID string `json:"id"`
				shownChange
			}{r.ID, shown}))
		}
		reason, _, _ := strings.Cut(r.Reason, "\n")
		if rows = append(rows, []string{r.ID, shown.Table, shown.position(), shown.clock(), reason}); len(rows) < gridRows {
			return nil
		}
		text := grid(rows)
		rows = nil
		return a.print(text, "")
	})
	switch {
	case err != nil:
		return err
	case listed == 0:
		_, _ = fmt.Fprintln(a.stderr, "(no dirty records)")
	case a.format == tableFormat:
		return a.print(grid(rows), "")
	}
	return nil
}

func (a *app) dropDirty(ctx context.Context, _ *pipeline.Pipeline, store *dirty.Store, ids []string) error {
	unknown := slices.Clone(ids)
	err := store.Each(ctx, func(r dirty.Record) error {
		unknown = slices.DeleteFunc(unknown, func(id string) bool { return id == r.ID })
		return nil
	})
	if err == nil && len(unknown) > 0 {
		err = fault.Invalid(fault.Fix(fmt.Errorf("there is no dirty record %q", unknown[0]), "see `millrace dirty list`"))
	}
	if err == nil {
		err = store.Remove(ctx, ids)
	}
	if err != nil {
		return err
	}
	return a.print(count(len(ids), "record")+" dropped\n", checkpoint.Encode(map[string]int{"dropped": len(ids)}))
}

func (a *app) replayDirty(ctx context.Context, p *pipeline.Pipeline, store *dirty.Store, accept bool) error {
	log, isLog := p.Source.(source.Log)
	if !isLog {
		return a.recopyDirty(ctx, p, store)
	}
	var options pipeline.Options
	if accept {
		options.OnEdit = route.AcceptEdit
	}
	counts, err := p.Replay(ctx, log, store, options)
	if err != nil {
		return err
	}
	text, left := "", 0
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		if text += count(counts[outcome], "record") + " " + string(outcome) + "\n"; outcome != pipeline.Written && outcome != pipeline.Superseded {
			left += counts[outcome]
		}
	}
	if err := a.print(text, checkpoint.Encode(counts)); err != nil || left == 0 {
		return err
	}
	return fault.Fix(fmt.Errorf("%s could not be written", count(left, "record")), "`millrace simulate` shows why; `millrace dirty drop` gives a record up")
}

// recopyDirty mends a database's tables from the database, whose rows are never older
// than those that were set aside. Rows that are still bad are set aside again.
func (a *app) recopyDirty(ctx context.Context, p *pipeline.Pipeline, store *dirty.Store) error {
	var ids []string
	tables := map[change.TableName]bool{}
	err := store.Each(ctx, func(r dirty.Record) error {
		ids, tables[r.Change.Schema.Table] = append(ids, r.ID), true
		return nil
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	var names []string
	for table := range tables {
		names = append(names, table.String())
	}
	if err := a.recopy(ctx, p, names); err != nil {
		return err
	}
	return store.Remove(ctx, ids)
}

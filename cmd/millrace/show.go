package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"millrace/internal/change"
	"millrace/sink"
)

func (a *app) showCommand() *cobra.Command {
	var limit uint
	command := &cobra.Command{
		Use:   "show FILE TABLE",
		Short: "Print rows of a target table",
		Args:  cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			p, err := load(args[0], a.logger(a.stderr))
			if err != nil {
				return err
			}
			if a.format == jsonFormat && !command.Flags().Changed("limit") {
				limit = 0
			}
			return a.show(command.Context(), p.Sink, change.ParseTableName(args[1]), limit)
		},
	}
	command.Flags().UintVar(&limit, "limit", 20, "the most rows to print, or 0 for all; json prints all unless this is given")
	return command
}

// show prints up to limit rows of a table, or all of them for 0.
func (a *app) show(ctx context.Context, from sink.Sink, table change.TableName, limit uint) error {
	view, err := from.View(ctx)
	if err != nil {
		return err
	}
	defer view.Close()
	out := newRowPrinter(a.stdout, a.format)
	enough := errors.New("enough rows")
	var printed uint
	err = view.Scan(ctx, table, func(batch *change.Batch) error {
		for _, c := range batch.Changes {
			if printed == limit && limit > 0 {
				return enough
			}
			if err := out.print(c.Schema, c.After); err != nil {
				return err
			}
			printed++
		}
		return nil
	})
	flushErr := out.flush()
	switch {
	case errors.Is(err, enough):
		_, _ = fmt.Fprintf(a.stderr, "(the first %s; --limit 0 prints all)\n", count(int(limit), "row"))
		return flushErr
	case err == nil && printed == 0:
		_, _ = fmt.Fprintln(a.stderr, "(no rows)")
	}
	return errors.Join(err, flushErr)
}

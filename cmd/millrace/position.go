package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"millrace/checkpoint"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/source"
)

func (a *app) positionCommand() *cobra.Command {
	var start source.Start
	set := a.fileCommand("set FILE", "Move the pipeline; changes that it passes over never reach the target", cobra.ExactArgs(1),
		func(ctx context.Context, p *pipeline.Pipeline, _ []string) error { return a.setPosition(ctx, p, start) })
	set.Flags().StringVar(&start.Position, "position", "", "a binlog file and offset, such as binlog.000042:157, or a partition and offset, such as events/0:120")
	set.Flags().StringVar(&start.GTID, "gtid", "", "the GTID set that counts as done")
	set.Flags().TimeVar(&start.Time, "time", time.Time{}, []string{time.RFC3339}, "the first transaction at or after this time, such as 2027-01-02T10:00:00Z")
	set.Flags().Bool("head", false, "the source's head as of now")
	set.MarkFlagsOneRequired("position", "gtid", "time", "head")
	set.MarkFlagsMutuallyExclusive("position", "gtid", "time", "head")

	command := &cobra.Command{Use: "position", Short: "Print or move a pipeline's place in its source"}
	command.AddCommand(a.fileCommand("show FILE", "Print the committed position", cobra.ExactArgs(1), a.showPosition), set)
	return command
}

func positioner(p *pipeline.Pipeline) (source.Positioner, error) {
	if positioner, ok := p.Source.(source.Positioner); ok {
		return positioner, nil
	}
	return nil, fault.Invalid(fault.Fix(errors.New("this type of source has no position to show or set"), "use `millrace recopy` to read it again"))
}

func (a *app) showPosition(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
	from, err := positioner(p)
	if err != nil {
		return err
	}
	state, err := storedState(ctx, p)
	if err != nil {
		return err
	}
	position, err := from.Position(state.Entries)
	if err != nil {
		return err
	}
	return a.print(position+"\n", checkpoint.Encode(map[string]string{"position": position}))
}

func (a *app) setPosition(ctx context.Context, p *pipeline.Pipeline, start source.Start) error {
	from, err := positioner(p)
	if err != nil {
		return err
	}
	update, err := from.Move(start)
	if err != nil {
		return err
	}
	if err := amend(ctx, p, func(checkpoint.Entries) (checkpoint.Entries, error) { return update, nil }); err != nil {
		return err
	}
	return a.print("the pipeline reads from there next; `millrace verify --repair` mends what that leaves out or repeats\n", checkpoint.Encode(start))
}

package main

import (
	"context"

	"github.com/spf13/cobra"

	"millrace/internal/pipeline"
	"millrace/internal/progress"
	"millrace/internal/route"
)

func (a *app) runCommand() *cobra.Command {
	var options pipeline.Options
	var recopy, accept bool
	command := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a pipeline",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if recopy {
				options.OnEdit = route.RecopyOnEdit
			} else if accept {
				options.OnEdit = route.AcceptEdit
			}
			return a.run(command.Context(), args[0], options)
		},
	}
	command.Flags().BoolVar(&options.UntilCaughtUp, "until-caught-up", false, "finish the copy, reach the source's head as of then, commit and exit")
	command.Flags().BoolVar(&recopy, "recopy", false, "write again each table whose output the file has changed")
	command.Flags().BoolVar(&accept, "accept-change", false, "go on with the changed file, and keep the old rows as they are")
	command.Flags().BoolVar(&options.AcceptLoss, "accept-loss", false, "go on past records that a topic lost before they were read")
	command.MarkFlagsMutuallyExclusive("recopy", "accept-change")
	return command
}

// run runs the pipeline in a file, and shows its progress.
func (a *app) run(ctx context.Context, path string, options pipeline.Options) error {
	display := progress.New(a.stderr)
	defer display.Close()
	p, err := load(path, a.logger(display))
	if err != nil {
		return err
	}
	display.Watch(p.Meter.Stats, p.Log)
	return p.Run(ctx, options)
}

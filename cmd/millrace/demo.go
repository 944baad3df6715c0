package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"millrace/checkpoint"
	"millrace/configs"
	"millrace/internal/change"
	"millrace/internal/config"
	"millrace/internal/demo"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/progress"
	"millrace/internal/route"
	"millrace/sink/iceberg"
	"millrace/source"
	"millrace/source/kafka"
)

const (
	demoRows   = 5
	demoHeader = "# Edit this file and run `millrace demo` again. Each demo reads from a new embedded\n" +
		"# broker in place of `brokers`, and so starts the table again from nothing.\n"
)

func (a *app) demoCommand() *cobra.Command {
	var folder string
	var duration time.Duration
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run Kafka -> processors -> Iceberg, with an embedded broker and a local warehouse",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return a.demo(command.Context(), folder, duration) },
	}
	command.Flags().StringVar(&folder, "dir", "millrace-demo", "the folder for the pipeline file and the warehouse")
	command.Flags().DurationVar(&duration, "for", 5*time.Second, "how long to generate events")
	return command
}

func (a *app) demo(ctx context.Context, folder string, duration time.Duration) error {
	path := filepath.Join(folder, "pipeline.yaml")
	from, to, err := demoFile(path)
	if err != nil {
		return err
	}
	broker, err := demo.Start(from.Table().Name)
	if err != nil {
		return err
	}
	defer broker.Close()
	from.Connection = kafka.Connection{Brokers: []string{broker.Address}}
	_, _ = fmt.Fprintf(a.stderr, "Generating click events for %s, and running %s\n", duration, path)
	p, events, err := a.runDemo(ctx, path, from, broker, duration)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(a.stderr, "\n%d events in, %s committed to %s. Read back from the table:\n\n", events, count(int(p.Meter.Stats().Committed), "row"), to.Lake.Warehouse)
	if err := a.show(context.WithoutCancel(ctx), p.Sink, change.ParseTableName(to.Table), demoRows); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(a.stderr, "\nSee more with `millrace show %s %s`, or edit that file and run the demo again.\n", path, to.Table)
	return nil
}

// demoFile writes the example unless the user's version is there, and reads its two ends.
func demoFile(path string) (from kafka.Config, to iceberg.Config, err error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		text := demoHeader + strings.NewReplacer("${SALT}", rand.Text(), "commit_every: 10s", "commit_every: 2s").Replace(configs.KafkaToIceberg)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return from, to, fault.Fix(err, "give --dir a folder that this user may write")
		}
	}
	var file pipelineFile
	if err := config.Load(path, &file); err != nil {
		return from, to, err
	}
	sinkErr := config.Decode(file.Sink, &to)
	from.Keyed = len(to.Settings.PrimaryKey) > 0
	if err := errors.Join(config.Decode(file.Source, &from), sinkErr); err != nil {
		return from, to, err
	}
	if to.Lake.Warehouse != filepath.Join(filepath.Dir(path), "lake") {
		err = fault.Invalid(fault.Fix(errors.New("the demo empties its table, so it writes only to its own warehouse"), "set `warehouse: ./lake`, or use `millrace run %s`", path))
	}
	return from, to, err
}

// runDemo streams while events are generated, and then catches up with the last.
func (a *app) runDemo(ctx context.Context, path string, from kafka.Config, broker *demo.Broker, duration time.Duration) (p *pipeline.Pipeline, events int, err error) {
	display := progress.New(a.stderr)
	defer display.Close()
	if p, err = load(path, a.logger(display)); err != nil {
		return nil, 0, err
	}
	p.Source = kafka.New(from, p.Log)
	view, err := p.Sink.View(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer view.Close()
	if earlier := view.State(); earlier.Epoch != 0 {
		if err := p.Sink.Amend(ctx, earlier.Version, checkpoint.Entries{source.RecopyKey(from.Table()): source.Requested}); err != nil {
			return nil, 0, err
		}
	}
	display.Watch(p.Meter.Stats, p.Log)
	timed, stop := context.WithTimeout(ctx, duration)
	defer stop()
	running, timed := errgroup.WithContext(timed)
	running.Go(func() (err error) { events, err = broker.Feed(timed); return err })
	running.Go(func() error { return p.Run(timed, pipeline.Options{OnEdit: route.RecopyOnEdit}) })
	if err := running.Wait(); err != nil {
		return nil, 0, err
	}
	return p, events, p.Run(context.WithoutCancel(ctx), pipeline.Options{OnEdit: route.RecopyOnEdit, UntilCaughtUp: true})
}

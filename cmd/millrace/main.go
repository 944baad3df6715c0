// Command millrace replicates databases and topics into databases and lakes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
)

// The exit statuses.
const (
	exitDone    = 0
	exitFailed  = 1
	exitInvalid = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// app is what every command shares. Results go to stdout, and all else to stderr.
type app struct {
	stdout, stderr io.Writer
	format         format
	verbose        bool
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr, format: tableFormat}
	started := false
	root := &cobra.Command{
		Use:           "millrace",
		Short:         "Replicate a binlog or a Kafka topic into a database or a lake, exactly once",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra has checked the command line by the time that this runs.
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			err := command.ValidateFlagGroups()
			started = err == nil
			return err
		},
	}
	root.PersistentFlags().Var(&a.format, "format", "how to print results: table or json")
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "log in detail")
	root.AddCommand(a.commands()...)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if !started {
		err = fault.Invalid(fault.Fix(err, "see `%s --help`", command.CommandPath()))
	}
	for _, problem := range problemsOf(err) {
		_, _ = fmt.Fprintln(stderr, "error:", problem)
	}
	if fault.IsInvalid(err) {
		return exitInvalid
	}
	return exitFailed
}

// problemsOf takes apart what errors.Join put together.
func problemsOf(err error) []error {
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	var problems []error
	for _, part := range joined.Unwrap() {
		problems = append(problems, problemsOf(part)...)
	}
	return problems
}

func (a *app) logger(to io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.LevelInfo}
	if a.verbose {
		options.Level = slog.LevelDebug
	}
	if a.format == jsonFormat {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}

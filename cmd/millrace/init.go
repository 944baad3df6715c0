package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/starter"
	"millrace/internal/tlsconfig"
	"millrace/source/kafka"
)

// initRecords is how many records init looks at.
const initRecords = 1000

func (a *app) initCommand() *cobra.Command {
	var from, to string
	command := &cobra.Command{
		Use:   "init [FILE] --source ADDRESS [--sink ADDRESS]",
		Short: "Write a pipeline file, with the fields that a sample of the topic has",
		Long:  "Write a pipeline file, with the fields that a sample of the topic has. Without FILE, it is printed.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.writeStarter(command.Context(), strings.Join(args, ""), from, to)
		},
	}
	command.Flags().StringVar(&from, "source", "", "kafka://[user@]host:9092/topic[?tls=true&sasl=scram-sha-512] or mysql://user@host:3306/database")
	command.Flags().StringVar(&to, "sink", "./lake", "a warehouse's folder, s3://bucket/path or mysql://user@host:3306/database")
	return command
}

func (a *app) writeStarter(ctx context.Context, path, sourceAddress, sinkAddress string) error {
	from, fromErr := starter.ParseEnd(sourceAddress)
	to, toErr := starter.ParseEnd(sinkAddress)
	if err := errors.Join(fromErr, toErr); err != nil {
		return fault.Invalid(err)
	}
	if from.Type == "iceberg" || to.Type == "kafka" {
		return fault.Invalid(fault.Fix(errors.New("--source is no topic or database, or --sink is a topic"), "write, for example, --source kafka://127.0.0.1:9092/events --sink ./lake"))
	}
	if to.Type == "iceberg" && !strings.Contains(to.Path, "://") && filepath.Dir(path) != "." { // the file's paths start at its folder
		to.Path, _ = filepath.Abs(to.Path)
	}
	var fields []starter.Field
	if from.Type == "kafka" {
		var err error
		if fields, err = a.findFields(ctx, from); err != nil {
			return err
		}
	}
	text := starter.File(from, to, fields)
	if path == "" {
		_, err := fmt.Fprint(a.stdout, text)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fault.Fix(err, "give the name of a new file")
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err == nil {
		_, _ = fmt.Fprintf(a.stderr, "wrote %s; try it with `millrace simulate %[1]s`\n", path)
	}
	return err
}

func (a *app) findFields(ctx context.Context, from starter.End) ([]starter.Field, error) {
	settings := kafka.Config{Connection: kafka.Connection{Brokers: []string{from.Host}, TLS: &tlsconfig.Config{Enabled: &from.TLS}}, Topic: from.Path}
	if from.SASL != "" {
		settings.SASL = &kafka.SASL{Mechanism: from.SASL, User: from.User, Password: os.Getenv(starter.SourcePassword)}
	}
	if err := settings.Validate(); err != nil {
		return nil, fault.Invalid(err)
	}
	p := &pipeline.Pipeline{Source: kafka.New(settings, a.logger(a.stderr))}
	sample, err := p.Sample(ctx, time.Time{}, nil, initRecords)
	if err != nil {
		return nil, err
	}
	documents := make([][]byte, len(sample))
	for i, r := range sample {
		documents[i] = r.After[0].Bytes()
	}
	fields, others := starter.Fields(documents)
	_, _ = fmt.Fprintf(a.stderr, "found %s in %s\n", count(len(fields), "field"), count(len(sample), "record"))
	if others > 0 {
		_, _ = fmt.Fprintf(a.stderr, "%d of them are not JSON objects: set the source's `format`, or add a `dirty` section\n", others)
	}
	for _, f := range fields {
		if f.Personal != "" {
			_, _ = fmt.Fprintf(a.stderr, "%s looks like %s; the file has a mask for it, switched off\n", f.Name, f.Personal)
		}
	}
	return fields, nil
}

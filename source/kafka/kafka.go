// Package kafka reads the committed records of topics, as one table.
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/source"
)

// Source reads topics as a keyless table.
type Source struct {
	config Config
	log    *slog.Logger
	// schema is that of the records, and raw that of those which cannot be read.
	schema, raw *change.Schema
	member      member
	reviver     *converter
}

// New returns a source, and connects to nothing yet.
func New(config Config, log *slog.Logger) *Source {
	if len(config.Fields) == 0 {
		config.Fields = []Field{valueField}
	}
	s := &Source{config: config, log: log, schema: &change.Schema{Table: config.Table()}, raw: rawSchema(config.Table())}
	for _, field := range config.Fields {
		s.schema.Columns = append(s.schema.Columns, field.column(&config))
	}
	return s
}

// Check implements source.Source.
func (s *Source) Check(ctx context.Context) source.Report {
	report := source.Report{Tables: []*change.Schema{s.schema}}
	if s.config.Registry != nil {
		if err := s.config.Registry.check(ctx); err != nil {
			report.Problems = append(report.Problems, err)
		}
	}
	r, err := s.connect(ctx)
	if err != nil {
		report.Problems = append(report.Problems, err)
		return report
	}
	defer r.client.close()
	if len(r.topics) == 0 {
		report.Doubts = []error{fault.Fix(fmt.Errorf("no topic matches %q", s.config.Pattern), "`topic_pattern` is a regular expression for the whole name, such as \"events-.*\"")}
	}
	if slices.ContainsFunc(r.topics, func(t *topic) bool { return t.identity() == noID }) {
		report.Notes = []string{"the brokers have no topic IDs, so a recreated topic is noticed only while it is shorter than the checkpoint"}
	}
	return report
}

// Read implements source.Source.
func (s *Source) Read(ctx context.Context, request source.Request, emit func(*change.Batch) error) error {
	ctx, cancel := context.WithCancel(ctx) // ends the fetches in flight
	defer cancel()
	r, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer r.client.close()
	r.emit, r.request = emit, request
	if s.Shared() && len(r.topics) > 0 {
		if err := r.takeShare(ctx); err != nil {
			return err
		}
	}
	if err := r.resume(ctx); err != nil {
		return err
	}
	return r.follow(ctx)
}

// Preview implements source.Previewer.
func (s *Source) Preview(from time.Time, _ change.Patterns) source.Source {
	config := s.config
	config.Group, config.Start = "", Start{Time: from}
	preview := New(config, s.log)
	preview.schema = s.schema
	return preview
}

// Position implements source.Positioner.
func (*Source) Position(stored checkpoint.Entries) (string, error) {
	var offsets []string
	for stream, offset := range stored.Under(checkpoint.OffsetPrefix) {
		offsets = append(offsets, stream+":"+offset)
	}
	position := strings.Join(offsets, ",")
	if move := stored[moveKey]; move != "" {
		position += ", to be moved to " + move
	}
	return position, nil
}

// Move implements source.Positioner. The next read turns the start into offsets.
func (*Source) Move(to source.Start) (checkpoint.Entries, error) {
	start := cmp.Or(to.Position, to.GTID, "latest")
	if !to.Time.IsZero() {
		start = to.Time.Format(time.RFC3339Nano)
	}
	return checkpoint.Entries{moveKey: start}, new(Start).UnmarshalText([]byte(start))
}

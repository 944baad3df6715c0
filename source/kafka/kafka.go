// Package kafka reads the committed records of a topic.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/tlsconfig"
	"millrace/source"
)

// Config is the `source` section.
type Config struct {
	Brokers   []string          `yaml:"brokers,required"`
	Topic     string            `yaml:"topic,required"`
	Start     Start             `yaml:"start"`
	Fields    []Field           `yaml:"fields"`
	KeyType   string            `yaml:"key_type" choices:"string,bytes"`
	ValueType string            `yaml:"value_type" choices:"string,bytes"`
	TLS       *tlsconfig.Config `yaml:"tls"`
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// Validate checks what can be checked without a broker.
func (c *Config) Validate() error {
	if len(c.Brokers) == 0 {
		return fault.Fix(errors.New("`brokers` is empty"), "give at least one, as host:9092")
	}
	for _, broker := range c.Brokers {
		if _, _, err := net.SplitHostPort(broker); err != nil || strings.ContainsAny(broker, ", /") {
			return fault.Fix(fmt.Errorf("%q is not a broker's address", broker), "write a list such as [one:9092, two:9092]")
		}
	}
	if !topicName.MatchString(c.Topic) {
		return fault.Fix(fmt.Errorf("%q is not a topic's name", c.Topic), "give one topic, named with letters, digits, dots, dashes and underscores")
	}
	for i, field := range c.Fields {
		if slices.Index(c.Fields, field) != i {
			return fault.Fix(fmt.Errorf("`fields` lists %s twice", fieldNames[field]), "keep one")
		}
	}
	return nil
}

// Start is where a pipeline's first run begins. The zero value is the earliest record.
type Start struct {
	latest bool
	at     time.Time
}

// UnmarshalText reads earliest, latest or a time. One without a zone is in UTC.
func (s *Start) UnmarshalText(text []byte) error {
	*s = Start{latest: string(text) == "latest"}
	if s.latest || string(text) == "earliest" {
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if at, err := time.Parse(layout, string(text)); err == nil {
			s.at = at
			return nil
		}
	}
	return fault.Fix(fmt.Errorf("%q is not a starting point", text), "write earliest, latest or a time such as 2026-05-01T08:00:00+08:00")
}

// Source reads one topic as a keyless table of inserts.
type Source struct {
	config Config
	schema *change.Schema
}

// New returns a source, and connects to nothing yet.
func New(config Config) *Source {
	if len(config.Fields) == 0 {
		config.Fields = []Field{valueField}
	}
	schema := &change.Schema{Table: change.TableName{Name: config.Topic}}
	for _, field := range config.Fields {
		schema.Columns = append(schema.Columns, field.column(&config))
	}
	return &Source{config, schema}
}

// Check implements source.Source.
func (s *Source) Check(ctx context.Context) source.Report {
	report := source.Report{Tables: []*change.Schema{s.schema}}
	r, err := s.connect(ctx)
	if err != nil {
		report.Problems = []error{err}
		return report
	}
	defer r.client.close()
	if r.topic.ID == "" {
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
	r.emit, r.bounded = emit, request.UntilCaughtUp
	if err := r.resume(ctx, request.From); err != nil {
		return err
	}
	return r.follow(ctx)
}

// Package iceberg appends a stream to an Iceberg table, with the checkpoint in
// the table's properties.
package iceberg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
	"millrace/sink/lake"
)

// Config is the `sink` section.
type Config struct {
	Lake        lake.Config `yaml:",inline"`
	Table       string      `yaml:"table"`
	PartitionBy []Partition `yaml:"partition_by"`
	PrimaryKey  []string    `yaml:"primary_key"`
}

// Names become folders, and readers take paths for URLs.
var tableName = regexp.MustCompile(`^[\pL\pN_$-]+\.[\pL\pN_$-]+$`)

// Validate checks what can be checked without the store.
func (c *Config) Validate() error {
	if !tableName.MatchString(c.Table) {
		return fault.Fix(fmt.Errorf("`table` is %q", c.Table), "name it like analytics.events, with letters, digits, _ and -")
	}
	if len(c.PrimaryKey) > 0 {
		return fault.Fix(errors.New("the Iceberg sink cannot upsert yet"), "remove `primary_key` to append every record")
	}
	return nil
}

// Sink writes one table.
type Sink struct {
	pipeline string
	config   Config
	name     change.TableName
	// owner tells apart two processes that both found no table, and so both hold
	// the first epoch.
	owner string
}

// New returns a sink, and opens nothing yet.
func New(pipeline string, config Config) *Sink {
	return &Sink{pipeline, config, change.ParseTableName(config.Table), rand.Text()}
}

func (s *Sink) load(ctx context.Context) (*catalog, error) {
	store, warehouse, err := s.config.Lake.Open(ctx)
	if err != nil {
		return nil, err
	}
	c := &catalog{store: store, warehouse: warehouse, name: s.name, location: warehouse + "/" + s.name.Database + "/" + s.name.Name}
	return c, c.refresh(ctx)
}

// Check implements sink.Sink.
func (s *Sink) Check(ctx context.Context, tables []*change.Schema) []error {
	var problems []error
	c, err := s.load(ctx)
	if err == nil {
		err = lake.Probe(ctx, c.store, c.warehouse+"/.probe-"+rand.Text())
	}
	if err != nil {
		problems, c = append(problems, err), &catalog{name: s.name}
	}
	for _, stream := range tables {
		metadata := c.metadata
		if c.state.Pipeline != "" {
			metadata = nil // a run may change its own table, so judge the settings alone
		}
		if _, err := s.plan(metadata, c.location, change.TableChange{Action: change.Create, After: stream}); err != nil {
			return append(problems, err)
		}
	}
	return problems
}

// Open implements sink.Sink. Until there is a table, the claim is only in memory:
// creating the table decides between rivals.
func (s *Sink) Open(ctx context.Context, claim sink.Claim) (sink.Session, checkpoint.State, error) {
	c, err := s.load(ctx)
	if err != nil {
		return nil, checkpoint.State{}, err
	}
	held := state{checkpoint.Format, s.pipeline, s.owner, checkpoint.State{Version: checkpoint.Version{Epoch: max(claim.Epoch, 1)}, Entries: checkpoint.Entries{}}}
	if c.metadata != nil {
		err = c.commit(ctx, func() (edit, error) {
			stored := c.state
			if stored.Pipeline != "" && stored.Pipeline != s.pipeline && !claim.AcceptChange && claim.Epoch == 0 {
				return edit{}, fault.Fix(fmt.Errorf("the table %s is written by the pipeline %q", s.name, stored.Pipeline),
					"if %q is its new name, run with --accept-change to resume from its checkpoint; otherwise choose another table", s.pipeline)
			}
			if claim.Epoch != 0 && stored.Owner != s.owner {
				return edit{}, checkpoint.ErrFenced
			}
			var err error
			held.Version, err = stored.Claim(claim.Epoch)
			held.Entries = stored.with(nil).Entries
			return edit{state: held}, err
		})
	}
	if err != nil {
		return nil, checkpoint.State{}, err
	}
	return &session{sink: s, catalog: c, held: held}, checkpoint.State{Version: held.Version, Entries: maps.Clone(held.Entries)}, nil
}

// Amend implements sink.Sink.
func (s *Sink) Amend(ctx context.Context, at checkpoint.Version, update checkpoint.Entries) error {
	c, err := s.load(ctx)
	if err != nil {
		return err
	}
	if c.state.Pipeline == "" {
		return s.notWritten()
	}
	return c.commit(ctx, func() (edit, error) {
		if c.state.Version != at {
			return edit{}, checkpoint.ErrStale
		}
		return edit{state: c.state.with(update)}, nil
	})
}

func (s *Sink) notWritten() error {
	return fault.Fix(fmt.Errorf("the table %s has not been written yet", s.name), "run the pipeline first")
}

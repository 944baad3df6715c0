// Package iceberg writes Iceberg tables, with updates and deletes as position
// deletes or deletion vectors.
//
// A commit has two steps. Every changed table's files and next snapshot are written
// first, and one compare-and-swap on the pipeline's state table records them with
// the checkpoint. That is the decision. Each snapshot is then published in its own
// table, which any process may do any number of times, and Open does after a crash.
package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
	"millrace/sink/lake"
)

// Sink writes one pipeline's tables.
type Sink struct {
	pipeline string
	config   Config
	log      *slog.Logger

	lock    sync.Mutex
	catalog catalog // nil until first needed
}

// New returns a sink, and opens nothing yet.
func New(pipeline string, config Config, log *slog.Logger) *Sink {
	return &Sink{pipeline: pipeline, config: config, log: log}
}

// stateTable names the table that holds the checkpoint. That of a single table goes
// by the table, so that it is still found when the pipeline is renamed.
func (s *Sink) stateTable() change.TableName {
	name := change.TableName{Database: cmp.Or(s.config.StateSchema, "_millrace"), Name: s.pipeline}
	if single := change.ParseTableName(s.config.Table); s.config.Table != "" {
		name.Name = single.Database + "__" + single.Name
	}
	if s.config.Catalog != nil && s.config.Catalog.Type == "rest" { // several allow no other names
		name.Database, name.Name = cmp.Or(s.config.StateSchema, "millrace"), strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToLower(name.Name))
	}
	return name
}

func (s *Sink) loadLedger(ctx context.Context) (*ledger, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.catalog == nil {
		connected, err := s.config.connect(ctx)
		if err != nil {
			return nil, err
		}
		s.catalog = connected
	}
	l := &ledger{catalog: s.catalog, name: s.stateTable()}
	return l, l.refresh(ctx)
}

// Check implements sink.Sink.
func (s *Sink) Check(ctx context.Context, tables []*change.Schema) (problems []error) {
	l, err := s.loadLedger(ctx)
	if err == nil {
		err = l.catalog.probe(ctx)
	}
	if err != nil {
		problems, l = append(problems, err), nil
	}
	if len(tables) > 1 && s.config.Table != "" {
		return append(problems, errOneTable)
	}
	for _, definition := range tables {
		if err := s.checkTable(ctx, l, definition); err != nil {
			problems = append(problems, err)
		}
	}
	return problems
}

// checkTable judges a definition against the settings, and against any table of its
// name that the pipeline would take over. A run may still change its own tables.
func (s *Sink) checkTable(ctx context.Context, l *ledger, definition *change.Schema) error {
	name, err := s.config.nameOf(definition.Table)
	if err != nil {
		return err
	}
	t := &target{name: name, definition: definition, settings: s.config.settingsOf(name)}
	if l != nil {
		if _, known := l.Tables[name.Key()]; known {
			return nil
		}
		if t.version, err = l.catalog.load(ctx, name, nil); err != nil {
			return err
		}
	}
	if t.version == nil || t.version.Properties()[createdProperty] != "" {
		t.version = &version{}
		t.version.Metadata, err = s.config.blueprint(fieldsOf(definition), t.settings.PartitionBy)
	}
	if err == nil {
		err = t.bind(t.version.Metadata)
	}
	return inTable(name, err)
}

func inTable(name change.TableName, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %s: %w", name, err)
}

// Open implements sink.Sink.
func (s *Sink) Open(ctx context.Context, claim sink.Claim) (sink.Session, checkpoint.State, error) {
	l, err := s.loadLedger(ctx)
	if err != nil {
		return nil, checkpoint.State{}, err
	}
	err = l.update(ctx, func() (*state, error) {
		if l.Pipeline != "" && l.Pipeline != s.pipeline && !claim.AcceptChange && claim.Epoch == 0 {
			return nil, fault.Fix(fmt.Errorf("the table %s is written by the pipeline %q", cmp.Or(s.config.Table, l.name.String()), l.Pipeline),
				"if %q is its new name, run with --accept-change to resume from its checkpoint; otherwise choose another table", s.pipeline)
		}
		held := claim.Epoch
		if held == 0 && claim.Shared && l.Shared && l.Pipeline == s.pipeline {
			held = l.Epoch
		}
		next := l.with(nil)
		next.Pipeline, next.Shared = s.pipeline, claim.Shared
		next.Version, err = l.Claim(held)
		return next, err
	})
	if err != nil {
		return nil, checkpoint.State{}, err
	}
	opened := &session{Sink: s, ledger: l, claim: claim, held: *l.with(nil), writer: lake.NewWriter(), tables: map[change.TableName]*target{}}
	opened.held.Version = l.Version
	if err := opened.rollForward(ctx); err != nil {
		return nil, checkpoint.State{}, err
	}
	return opened, checkpoint.State{Version: l.Version, Entries: maps.Clone(l.Entries)}, nil
}

// Amend implements sink.Sink.
func (s *Sink) Amend(ctx context.Context, at checkpoint.Version, update checkpoint.Entries) error {
	l, err := s.loadLedger(ctx)
	if err != nil {
		return err
	}
	if l.Pipeline == "" {
		return errNotWritten
	}
	return l.update(ctx, func() (*state, error) {
		if l.Epoch != at.Epoch || l.Counter != at.Counter {
			return nil, checkpoint.ErrStale
		}
		next := l.with(update)
		next.Amendments++
		return next, nil
	})
}

var errNotWritten = fault.Fix(errors.New("the pipeline has not written anything yet"), "run it first")

// CommitInterval is the longest that a running writer leaves its checkpoint unchecked.
func (s *Sink) CommitInterval() time.Duration { return s.config.Lake.Pace(nil).Every }

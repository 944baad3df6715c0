// Package gbase writes to GBase 8a, which enforces no keys, has no upsert, and commits
// each statement by itself. So rows go first and the checkpoint after them, and every
// write is one that a replay repeats without harm: a keyed row is deleted and then
// inserted, and a keyless row carries the number of its commit, by which a restart
// removes those that no checkpoint covers.
package gbase

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/internal/mysqlrow"
	"millrace/sink"
)

// Config is the `sink` section for type gbase8a.
type Config struct {
	Address           mysqlconn.Address `yaml:"address,required"`
	mysqlconn.Account `yaml:",inline"`
	// StateSchema is the database that holds the checkpoint.
	StateSchema string `yaml:"state_schema"`
	// CommitEvery is how long rows wait: a column store is slow at small writes.
	CommitEvery time.Duration `yaml:"commit_every"`
}

// Sink is one pipeline's place on a cluster.
type Sink struct {
	pipeline string
	config   Config
}

// New returns the sink of the named pipeline.
func New(pipeline string, config Config) *Sink {
	config.System = mysqlconn.GBase8a
	config.StateSchema, config.CommitEvery = cmp.Or(config.StateSchema, "_millrace"), cmp.Or(config.CommitEvery, 5*time.Second)
	return &Sink{pipeline, config}
}

// connect opens a strict session, and reads the state.
func (s *Sink) connect(ctx context.Context) (*journal, error) {
	conn, err := mysqlconn.Dial(ctx, "sink", s.config.Address, s.config.Account)
	if err != nil {
		return nil, err
	}
	j := &journal{Conn: conn, pipeline: s.pipeline, table: change.TableName{Database: s.config.StateSchema, Name: change.OwnTablePrefix + "journal"}}
	limit, err := conn.Value(ctx, "SELECT @@max_allowed_packet")
	if j.maxPacket, _ = strconv.Atoi(limit); err == nil {
		err = conn.Exec(ctx, "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'")
	}
	if err == nil {
		err = j.load(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, j.explain(err, j.table)
	}
	return j, nil
}

// Check implements sink.Sink.
func (s *Sink) Check(ctx context.Context, tables []*change.Schema) (problems []error) {
	j, err := s.connect(ctx)
	if err != nil {
		return []error{err}
	}
	defer j.Close()
	for _, table := range tables {
		if table.Table.Database == "" {
			return append(problems, fault.Fix(fmt.Errorf("%s has no database to go to", table.Table), `add a route: {from: %q, to: "database.table"}`, table.Table.Name))
		}
		if slices.ContainsFunc(table.ForeignKeys(), func(key change.ForeignKey) bool { return key.Acts() }) {
			problems = append(problems, errCascades(table))
		}
		if j.state.Epoch == 0 {
			problems = append(problems, j.checkVacant(ctx, table.Table))
		}
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

func errCascades(table *change.Schema) error {
	return fault.Fix(fmt.Errorf("cascades reach %s, and without transactions GBase 8a cannot repeat them safely", table.Table), "leave the table out of source.tables")
}

// Open implements sink.Sink. Sessions are never shared: each takes over.
func (s *Sink) Open(ctx context.Context, claim sink.Claim) (sink.Session, checkpoint.State, error) {
	j, err := s.connect(ctx)
	if err != nil {
		return nil, checkpoint.State{}, err
	}
	w := &session{journal: j, every: s.config.CommitEvery, pending: map[*change.Schema]*buffer{}}
	if err := w.recover(ctx, claim.Epoch); err != nil {
		j.Close()
		return nil, checkpoint.State{}, err
	}
	return w, checkpoint.State{Version: j.state.Version, Entries: maps.Clone(j.state.Entries)}, nil
}

// Amend implements sink.Sink.
func (s *Sink) Amend(ctx context.Context, at checkpoint.Version, update checkpoint.Entries) error {
	j, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer j.Close()
	if j.state.Epoch != at.Epoch {
		return checkpoint.ErrStale
	}
	return j.append(ctx, j.state.Next(), update)
}

// View implements sink.Sink. While a writer runs, tables may be ahead of the state.
func (s *Sink) View(ctx context.Context) (sink.View, error) {
	j, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return view{j}, nil
}

type view struct{ *journal }

func (v view) State() checkpoint.State { return v.state }

func (v view) Scan(ctx context.Context, table change.TableName, emit func(*change.Batch) error) error {
	schema, err := v.definition(table)
	if err != nil {
		return err
	}
	if schema == nil {
		return fault.Fix(fmt.Errorf("the pipeline has no table %s on %s", table, v.Name), "give the table's name on the target; `millrace status` lists them")
	}
	columns := make([]string, len(schema.Columns))
	for i := range schema.Columns {
		c := &schema.Columns[i]
		c.SQL, c.Encoding, columns[i] = nil, "", dialect.Name(c.Name)
		if cast := map[change.Type]string{change.Long: "SIGNED", change.ULong: "UNSIGNED"}[c.Type]; cast != "" {
			columns[i] = fmt.Sprintf("CAST(%s AS %s) %[1]s", columns[i], cast)
		}
	}
	return mysqlrow.ReadBatches(ctx, v.Conn, schema, "(SELECT "+strings.Join(columns, ", ")+" FROM "+dialect.Table(table)+") t", func(batch *change.Batch) error {
		defer batch.Release()
		return emit(batch)
	})
}

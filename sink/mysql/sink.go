// Package mysql writes to MySQL-family databases. One session applies whole source
// transactions, collapsed by key, and commits them with the checkpoint.
package mysql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"millrace/checkpoint"
	"millrace/ddl/render"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/sink"
)

// Config is the `sink` section for type mysql.
type Config struct {
	Address           mysqlconn.Address `yaml:"address,required"`
	mysqlconn.Account `yaml:",inline"`
	// StateSchema is the database that holds the checkpoint.
	StateSchema string `yaml:"state_schema"`
	// Existing says what to do with a new target table that already holds rows.
	Existing string `yaml:"existing" choices:"refuse,keep,truncate"`

	// These are for a topic: its table, the fields to upsert by, and the one whose
	// greater value wins among the records of a key.
	Table      string   `yaml:"table"`
	PrimaryKey []string `yaml:"primary_key"`
	Version    string   `yaml:"version"`
}

// Validate checks the settings against each other.
func (c *Config) Validate() error {
	switch name := change.ParseTableName(c.Table); {
	case c.Table != "" && (name.Database == "" || name.Name == "" || strings.Contains(c.Table, "*")):
		return fault.Fix(fmt.Errorf("`table` is %q", c.Table), "name it like analytics.events")
	case c.Version != "" && len(c.PrimaryKey) == 0:
		return fault.Fix(errors.New("`version` chooses among the records of one key"), "add `primary_key`")
	}
	return nil
}

// The choices for Existing, besides refusal.
const (
	Keep     = "keep"
	Truncate = "truncate"
)

// Sink is one pipeline's place on a server.
type Sink struct {
	config Config
	store  store
	log    *slog.Logger

	suspicion suspicion
}

// New returns the sink of the named pipeline.
func New(pipeline string, config Config, log *slog.Logger) *Sink {
	if config.StateSchema == "" {
		config.StateSchema = "_millrace"
	}
	return &Sink{config: config, store: store{config.StateSchema, pipeline, dialect.TraitsOf(config.System).Shards()}, log: log}
}

// server is a connection, set up to store every value as it is.
type server struct {
	*mysqlconn.Conn
	dialect   *dialect.Dialect
	maxPacket int
}

// sqlMode is not strict, because sources hold values that a strict session refuses:
// the empty ENUM value, for one. Any other warning stops the pipeline instead.
const sqlMode = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

func (s *Sink) connect(ctx context.Context) (*server, error) {
	conn, err := mysqlconn.Dial(ctx, "sink", s.config.Address, s.config.Account)
	if err != nil {
		return nil, err
	}
	to := &server{Conn: conn}
	if err := to.setUp(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return to, nil
}

func (s *server) setUp(ctx context.Context) (err error) {
	if s.dialect, err = dialect.Detect(ctx, s.Conn); err != nil {
		return err
	}
	limit, err := s.Value(ctx, "SELECT @@max_allowed_packet")
	if err != nil {
		return err
	}
	s.maxPacket, _ = strconv.Atoi(limit)
	return s.Exec(ctx, "SET sql_mode = '"+sqlMode+"', "+s.dialect.WriterSettings())
}

// Open implements sink.Sink.
func (s *Sink) Open(ctx context.Context, claim sink.Claim) (sink.Session, checkpoint.State, error) {
	to, err := s.connect(ctx)
	if err != nil {
		return nil, checkpoint.State{}, err
	}
	session := &session{Sink: s, server: to, tables: map[change.TableName]*table{}, careful: s.suspicion.holds()}
	state, err := session.begin(ctx, claim)
	if err != nil {
		session.Close()
		return nil, state, err
	}
	return session, state, nil
}

// Amend implements sink.Sink. It compares the epoch alone: a busy writer moves the
// counter faster than anyone can read it.
func (s *Sink) Amend(ctx context.Context, at checkpoint.Version, update checkpoint.Entries) error {
	to, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := to.Exec(ctx, "START TRANSACTION"); err != nil {
		return err
	}
	current, err := s.store.version(ctx, to, " FOR UPDATE")
	if err != nil {
		return err
	}
	if current.Epoch != at.Epoch {
		return checkpoint.ErrStale
	}
	return s.store.commit(ctx, to, current, current.Next(), update)
}

// Check implements sink.Sink.
func (s *Sink) Check(ctx context.Context, tables []*change.Schema) []error {
	to, err := s.connect(ctx)
	if err != nil {
		return []error{err}
	}
	defer to.Close()
	var problems []error
	if readOnly, err := to.Value(ctx, "SELECT @@read_only"); err != nil || readOnly != "0" && readOnly != "OFF" {
		problems = append(problems, errors.Join(err, to.checkWritable(ctx)))
	}
	databases := map[string]bool{}
	for _, table := range append([]*change.Schema{{Table: s.store.ownerTable()}}, tables...) {
		if table.Table.Database == "" {
			return append(problems, fault.Fix(fmt.Errorf("%s has no database to go to", table.Table), "set the sink's `table`, such as analytics.events"))
		}
		if len(table.Columns) > 0 {
			_, err := s.config.versionColumn(table)
			problems = append(problems, err)
		}
		if !databases[table.Table.Database] {
			databases[table.Table.Database] = true
			problems = append(problems, s.checkRights(ctx, to, table.Table))
		}
	}
	version, err := s.store.version(ctx, to, "")
	if mysqlconn.Code(err) == 0 {
		problems = append(problems, err)
	}
	for _, table := range tables {
		if version.Epoch > 0 {
			break // the tables are ours
		}
		_, renderErr := render.CreateTable(to.dialect, table)
		_, _, existingErr := s.inspectExisting(ctx, to, table)
		if mysqlconn.Code(existingErr) != 0 { // a matter of rights, reported above
			existingErr = nil
		}
		problems = append(problems, renderErr, existingErr)
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

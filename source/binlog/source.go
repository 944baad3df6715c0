// Package binlog reads a MySQL-family server: a copy of the selected tables,
// woven into the stream of their changes.
//
// One goroutine, the reader, owns all state and emits every batch. Events reach it
// from a dump connection, and chunks of tables from a few scanners.
package binlog

import (
	"context"
	"errors"
	"log/slog"

	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/source"
)

// Config is the `source` section for the types mysql, polardbx, drds and gbase8a.
type Config struct {
	// Addresses are tried in order. They must be servers of one replication topology.
	Addresses         []mysqlconn.Address `yaml:"address,required"`
	mysqlconn.Account `yaml:",inline"`
	Tables            change.Patterns `yaml:"tables,required"`
	Mode              Mode            `yaml:"mode" choices:"copy+stream,stream,copy"`
	// Start is where the first run streams from.
	Start *source.Start `yaml:"start"`
	// StreamGroup names the multi-stream binlog to read in place of PolarDB-X's global one.
	StreamGroup string `yaml:"stream_group"`
	// SkipTTLDeletes leaves out the deletes by which PolarDB-X archives expired rows.
	SkipTTLDeletes bool `yaml:"skip_ttl_deletes"`
	// Target is set if the sink is a MySQL-family server, and so may be this one.
	Target *Target
}

// Mode says whether tables are copied, streamed or both, which is the default.
type Mode string

// The modes that leave something out.
const (
	StreamOnly Mode = "stream"
	CopyOnly   Mode = "copy"
)

// Target tells a source what the pipeline writes, so that it does not read it back.
type Target struct {
	Address mysqlconn.Address
	Account mysqlconn.Account
	// Of names a table's target, and Writes reports whether a route leads to a table.
	Of     func(change.TableName) change.TableName
	Writes func(change.TableName) bool
}

// Validate checks the settings against each other.
func (c *Config) Validate() error {
	switch traits := dialect.TraitsOf(c.System); {
	case traits.NoBinlog && c.Mode != CopyOnly:
		return fault.Fix(errors.New(traits.Product+" has no binlog to stream"), "remove `mode`, or set it to copy")
	case !traits.Stamped() && (c.StreamGroup != "" || c.SkipTTLDeletes):
		return fault.Fix(errors.New("stream_group and skip_ttl_deletes are for the type polardbx"), "remove them")
	case len(c.Addresses) == 0 || len(c.Tables) == 0:
		return fault.Fix(errors.New("address and tables cannot be empty"), `give an address, and patterns such as "shop.*"`)
	case c.Start == nil:
		return nil
	case c.Mode != StreamOnly:
		return fault.Fix(errors.New("a copy always starts at the head, so `start` has no meaning here"), "set `mode: stream`, or remove `start`")
	}
	return checkStart(*c.Start)
}

// Source reads one server, or whichever of several answers.
type Source struct {
	config Config
	log    *slog.Logger
	// undone holds, by transaction, the row events that were emitted before a
	// rollback undid them. The read that follows leaves them out.
	undone map[string][]eventRange
}

// New returns a source. It opens no connection.
func New(config Config, log *slog.Logger) *Source {
	return &Source{config, log, map[string][]eventRange{}}
}

// Read implements source.Source.
func (s *Source) Read(ctx context.Context, request source.Request, emit func(*change.Batch) error) error {
	return (&reader{Source: s, request: request, emit: emit}).readAll(ctx)
}

// Audit reads every complete table once more, for comparison with a target that is
// at request.From. Each table's events come as well, from there until it is read.
// No BeginCopy or EndCopy is emitted, and no new table is read.
func (s *Source) Audit(ctx context.Context, request source.Request, emit func(*change.Batch) error) error {
	if request.From[moveKey] != "" {
		return fault.Fix(errors.New("the pipeline is about to be moved"), "run it first")
	}
	quiet := New(s.config, slog.New(slog.DiscardHandler))
	quiet.undone = s.undone
	return (&reader{Source: quiet, request: request, emit: emit, audits: true}).readAll(ctx)
}

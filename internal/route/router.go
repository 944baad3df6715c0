// Package route decides what the target looks like. It stands between the
// processors and a sink's session, and turns the source's tables, rows and DDL into
// the target's, under the routes and the DDL and DML rules.
//
// Three schemas describe a table on its way:
//
//	output      what the processors make of the source's table
//	shape       the output, less the DDL that rules ignored
//	definition  the shapes of all tables that share a target, and our own columns
//
// Shapes and definitions are part of the checkpoint. Target DDL is never the
// source's text: it is the difference between two definitions.
package route

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/sink"
	"millrace/transform"
)

// ErrRecopy ends an attempt that has committed a request to copy a table again.
// The source finds the request when it is next read.
var ErrRecopy = errors.New("a table must be copied again")

const (
	bindingPrefix = "table/"
	targetPrefix  = "target/"
	sequenceKey   = "sequence"
)

// binding ties a source's table to its target.
type binding struct {
	Source change.TableName `json:"source"`
	Target change.TableName `json:"target"`
	// Settings is what the pipeline file said when the target's rows were written.
	Settings settings       `json:"settings"`
	Shape    *change.Schema `json:"shape"`
	// Retired lists the shape's columns that the source no longer has.
	Retired []int `json:"retired,omitempty"`
	// IDs maps the shape's columns to those of a merged definition. Left lists the
	// merged columns that this shard has dropped, and that still hold its values.
	IDs  map[int]int `json:"ids,omitempty"`
	Left []int       `json:"left,omitempty"`
	// Ignored marks a table whose creation a rule ignored. It has no target.
	Ignored bool `json:"ignored,omitempty"`
	// Held says that a rule ignored a change of the definition, and Kept that one
	// left rows or values on the target that the source has lost.
	Held bool `json:"held,omitempty"`
	Kept bool `json:"kept,omitempty"`
	// Stale marks a table whose rows wait for a BeginCopy.
	Stale bool `json:"stale,omitempty"`
	// Deselected marks a stale table that the source no longer follows.
	Deselected bool      `json:"deselected,omitempty"`
	Copy       copyStyle `json:"copy,omitempty"`
	// Generation counts the copies, and Swept those whose leftovers are gone.
	Generation int64 `json:"generation,omitempty"`
	Swept      int64 `json:"swept,omitempty"`

	lane    *lane          // nil until the source introduces the table
	renamed map[int]string // new names that the next merge takes over
}

// copyStyle is how a copy that is under way reaches the target.
type copyStyle string

const (
	// rebuild has the sink build the table from nothing.
	rebuild copyStyle = "rebuild"
	// overlay writes over a table that also holds rows which must stay.
	overlay copyStyle = "overlay"
)

// settings are the parts of the pipeline file that shape a table's rows.
type settings struct {
	Processors string           `json:"processors,omitempty"`
	Route      change.TableName `json:"route"`
	Merged     bool             `json:"merged,omitempty"`
	Origin     bool             `json:"origin,omitempty"`
	DML        DMLRule          `json:"dml"`
}

// Router is a sink.Session in the source's terms.
type Router struct {
	config  Config
	onEdit  EditChoice
	chain   *transform.Chain
	stored  checkpoint.Entries // as the attempt found them
	session sink.Session
	log     *slog.Logger

	bindings map[change.TableName]*binding // by source
	// targets holds the definition of each table that the sink has, also of those
	// that a rule kept after their source had gone.
	targets map[change.TableName]*change.Schema
	lanes   map[*change.Schema]*lane // by output

	sequence, storedSequence int64 // of the last change-log row
	records                  int64
	spare                    []change.Change
}

// New returns a router that resumes from the stored entries.
func New(config Config, onEdit EditChoice, chain *transform.Chain, stored checkpoint.Entries, session sink.Session, log *slog.Logger) (*Router, error) {
	r := &Router{
		config: config, onEdit: onEdit, chain: chain, stored: maps.Clone(stored), session: session, log: log,
		bindings: map[change.TableName]*binding{}, targets: map[change.TableName]*change.Schema{}, lanes: map[*change.Schema]*lane{},
	}
	for key, entry := range stored.Under(bindingPrefix) {
		b, err := checkpoint.Decode[binding](bindingPrefix+key, entry)
		if err != nil {
			return nil, err
		}
		r.bindings[b.Source] = &b
	}
	for key, entry := range stored.Under(targetPrefix) {
		definition, err := checkpoint.Decode[change.Schema](targetPrefix+key, entry)
		if err != nil {
			return nil, err
		}
		r.targets[definition.Table] = &definition
	}
	r.sequence, _ = strconv.ParseInt(stored[sequenceKey], 10, 64)
	r.storedSequence = r.sequence
	r.records, _ = strconv.ParseInt(stored[recordCountKey], 10, 64)
	return r, nil
}

// Pace is the sink's.
func (r *Router) Pace() sink.Pace { return r.session.Pace() }

// Commit adds the router's own state to the update.
func (r *Router) Commit(ctx context.Context, update checkpoint.Entries) error {
	if r.sequence != r.storedSequence {
		update[sequenceKey], r.storedSequence = strconv.FormatInt(r.sequence, 10), r.sequence
	}
	return r.session.Commit(ctx, update)
}

// Close closes the sink's session.
func (r *Router) Close() { r.session.Close() }

// sourcesOf lists the bindings that write to a target, by name.
func (r *Router) sourcesOf(target change.TableName) []*binding {
	return r.bindingsWhere(func(b *binding) bool { return b.Target == target && !b.Ignored })
}

func (r *Router) bindingsWhere(test func(*binding) bool) []*binding {
	var found []*binding
	for b := range maps.Values(r.bindings) {
		if test(b) {
			found = append(found, b)
		}
	}
	slices.SortFunc(found, func(a, b *binding) int { return a.Source.Compare(b.Source) })
	return found
}

func (r *Router) settingsFor(table change.TableName, bound *transform.Bound) settings {
	s := settings{Processors: bound.Fingerprint, Route: r.config.Target(table), DML: r.config.dmlRule(table)}
	s.Merged, s.Origin = r.config.merging(s.Route)
	return s
}

// sameRows reports whether two settings give the same rows, wherever they go.
func (s settings) sameRows(other settings) bool {
	s.Route = other.Route
	return checkpoint.Encode(s) == checkpoint.Encode(other)
}

// retains reports whether the target may hold rows that this table does not.
func (r *Router) retains(b *binding) bool {
	return b.Kept || b.Settings.Merged || b.Settings.DML.retains()
}

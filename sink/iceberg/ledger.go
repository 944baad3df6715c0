package iceberg

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
)

// Our table properties. A snapshot's summary would not do: other engines add
// snapshots without it, and expire those that have it.
const (
	// stateProperty, of the state table, holds the state.
	stateProperty = "millrace.state"
	// createdProperty marks a table whose retention is ours to set.
	createdProperty = "millrace.created"
	// stampProperty holds the stamp of the last commit that was published.
	stampProperty = "millrace.commit"
)

// state is all that a pipeline has decided.
type state struct {
	Format   int    `json:"format"`
	Pipeline string `json:"pipeline"`
	checkpoint.State
	// Shared says that the epoch belongs to a group. Its members tell an operator's
	// edit from each other's commits by the count of Amendments.
	Shared     bool              `json:"shared,omitempty"`
	Amendments int64             `json:"amendments,omitempty"`
	Tables     map[string]record `json:"tables"`
	// Pending is the last decision, which may not be published yet. All before it are.
	Pending []*intent `json:"pending,omitempty"`
}

// record is what the state knows of a table.
type record struct {
	UUID string `json:"uuid"`
	// Commit is the counter of the last decision that changed the table.
	Commit int64 `json:"commit"`
	// List and Schema give the rows that agree with the state.
	List   string `json:"list,omitempty"`
	Schema int    `json:"schema"`
	// Copy is set while the table is rebuilt on its copy branch.
	Copy *rebuild `json:"copy,omitempty"`
	// Swept is when orphans were last looked for.
	Swept time.Time `json:"swept"`
}

// rebuild is a copy under way. Its schema and spec become current at its end.
type rebuild struct {
	Schema int `json:"schema"`
	Spec   int `json:"spec"`
	// Hides is when the copy began, if it may hide what older files show.
	Hides time.Time `json:"hides,omitzero"`
}

// stamp says which decision a table has last taken over.
type stamp struct {
	Pipeline string `json:"pipeline"`
	Ledger   string `json:"ledger"` // the state table's UUID
	Commit   int64  `json:"commit"`
	// Sequence is that of the last snapshot with changes of ours.
	Sequence int64 `json:"sequence,omitempty"`
}

// stampOf returns the zero stamp for a table that has none.
func stampOf(v *version) stamp {
	s, _ := checkpoint.Decode[stamp](stampProperty, v.Properties()[stampProperty])
	return s
}

// with returns the state that a commit of the update stores.
func (s state) with(update checkpoint.Entries) *state {
	entries, tables := checkpoint.Entries{}, map[string]record{}
	maps.Copy(entries, s.Entries)
	maps.Copy(tables, s.Tables)
	entries.Apply(update)
	s.Format, s.Tables, s.State = checkpoint.Format, tables, checkpoint.State{Version: s.Next(), Entries: entries}
	return &s
}

// ledger is the state table, which has no rows.
type ledger struct {
	catalog catalog
	name    change.TableName
	table   *version // nil until there is one
	state
}

func (l *ledger) refresh(ctx context.Context) error {
	v, err := l.catalog.load(ctx, l.name, l.table)
	if err != nil || v == l.table {
		return err
	}
	if l.table, l.state = v, (state{}); v != nil && v.Properties()[stateProperty] != "" {
		if l.state, err = checkpoint.Decode[state](stateProperty, v.Properties()[stateProperty]); err != nil {
			return err
		}
	}
	return checkpoint.CheckFormat(l.Format)
}

// update stores the state that prepare makes from the current one, unless that is
// nil. When another commit comes first, prepare is asked again, and must see from the
// state whether that was a rival's or this very one with its reply lost.
func (l *ledger) update(ctx context.Context, prepare func() (*state, error)) error {
	for race := range maxRaces {
		time.Sleep(time.Duration(rand.IntN(1+5*race)) * time.Millisecond)
		if err := l.refresh(ctx); err != nil {
			return err
		}
		next, err := prepare()
		if err != nil || next == nil {
			return err
		}
		if err := l.store(ctx, next); !errors.Is(err, errConflict) {
			return err
		}
	}
	return checkpoint.ErrStale
}

func (l *ledger) store(ctx context.Context, next *state) error {
	if l.table == nil {
		blueprint, err := new(Config).blueprint([]iceberg.NestedField{{Name: "unused", Type: iceberg.PrimitiveTypes.Bool}}, nil)
		if err != nil {
			return err
		}
		if l.table, err = l.catalog.create(ctx, l.name, blueprint); err != nil {
			return err
		}
	}
	updates := []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{stateProperty: checkpoint.Encode(next)})}
	if l.table.lax {
		moves, err := l.moveBranch(ctx)
		if err != nil {
			return err
		}
		updates = append(updates, moves...)
	}
	v, err := l.catalog.commit(ctx, l.table, updates)
	if err == nil {
		l.table, l.state = v, *next
	}
	return err
}

// moveBranch replaces the one empty snapshot by another, so that a catalog which
// compares only branches still lets just one of two commits win.
func (l *ledger) moveBranch(ctx context.Context) ([]table.Update, error) {
	snapshot := newSnapshot(l.table, l.table.CurrentSnapshot(), l.table.CurrentSchema().ID)
	snapshot.Summary = &table.Summary{Operation: table.OpAppend}
	var old []int64
	for _, s := range l.table.Snapshots() {
		old, snapshot.ManifestList = append(old, s.SnapshotID), s.ManifestList
	}
	if len(old) == 0 {
		if _, err := writeList(ctx, l.table, snapshot, nil); err != nil {
			return nil, err
		}
		return setHead(l.table, table.MainBranch, snapshot), nil
	}
	return append(setHead(l.table, table.MainBranch, snapshot), table.NewRemoveSnapshotsUpdate(old, false)), nil
}

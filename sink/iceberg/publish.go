package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/sink/lake"
)

// intent is one table's part of a decision, with all that a later process needs to
// publish it. It holds no row values.
type intent struct {
	Table  change.TableName `json:"table"`
	UUID   string           `json:"uuid"`
	Commit int64            `json:"commit"`
	Drop   bool             `json:"drop,omitempty"`

	// Updates change the schema and the spec of a table whose schema is still From.
	Updates table.Updates `json:"updates,omitempty"`
	From    int           `json:"from"`
	// Copy is set if the snapshot is for the copy branch.
	Copy     *rebuild        `json:"copy,omitempty"`
	Snapshot *table.Snapshot `json:"snapshot,omitempty"`
	// Base is the manifest list that the snapshot was built on, unless it is Whole
	// and replaces whatever the table holds.
	Base  string `json:"base,omitempty"`
	Whole bool   `json:"whole,omitempty"`
	// Key and Version are field IDs.
	Key     []int `json:"key,omitempty"`
	Version int   `json:"version,omitempty"`
	// Purge, if set, removes the history and every unlisted file from before then.
	Purge time.Time `json:"purge,omitzero"`
}

// errLost means that another engine has made it impossible to publish an intent.
var errLost = errors.New("another engine has changed the table too much for a decided commit to be applied")

// rollForward publishes the last decision, unless the session knows that it is.
func (s *session) rollForward(ctx context.Context) error {
	pending := s.ledger.Pending
	if len(pending) == 0 || pending[0].Commit == s.published {
		return nil
	}
	err := inParallel(pending, func(_ int, in *intent) error {
		_, err := s.publish(ctx, in, nil)
		if errors.Is(err, errLost) {
			// The table's stamp stays behind its record, which stops the pipeline until a recopy.
			s.log.Warn("a commit cannot be published", "error", err)
			return nil
		}
		return err
	})
	if err == nil {
		s.published = pending[0].Commit
	}
	return err
}

// publish carries out an intent, unless that has been done, and returns a version
// that holds it. v is a recent version, if one is at hand.
func (s *session) publish(ctx context.Context, in *intent, v *version) (_ *version, err error) {
	catalog := s.ledger.catalog
	for race := range maxRaces {
		if v == nil || race > 0 {
			if v, err = catalog.load(ctx, in.Table, v); err != nil {
				return nil, err
			}
		}
		switch gone := v == nil || v.uuid() != in.UUID; {
		case gone && in.Drop:
			return nil, nil
		case gone:
			return nil, inTable(in.Table, errLost)
		case in.Drop:
			return nil, catalog.drop(ctx, v)
		}
		if now := stampOf(v); now.Ledger != s.ledger.table.uuid() || now.Commit < in.Commit {
			next, err := s.apply(ctx, in, v)
			if errors.Is(err, errConflict) {
				continue
			} else if err != nil {
				return nil, inTable(in.Table, err)
			}
			v = next
		} else if v.announce != nil { // whoever published it was cut short
			if err := v.announce(ctx); err != nil {
				return nil, err
			}
		}
		if in.Purge.IsZero() {
			return v, nil
		}
		if next, err := s.purge(ctx, v, in.Purge); !errors.Is(err, errConflict) {
			return next, inTable(in.Table, err)
		}
	}
	return nil, checkpoint.ErrStale
}

func (s *session) apply(ctx context.Context, in *intent, v *version) (*version, error) {
	t := &target{name: in.Table, version: v, copy: in.Copy}
	next := stampOf(v)
	if len(in.Updates) > 0 && v.CurrentSchema().ID != in.From || !in.Whole && next.Ledger != "" && rolledBack(v, t.branch()) {
		return nil, errLost
	}
	next.Pipeline, next.Ledger, next.Commit = s.pipeline, s.ledger.table.uuid(), in.Commit
	updates := slices.Clone(in.Updates)
	if snapshot := in.Snapshot; snapshot != nil {
		head := v.SnapshotByName(t.branch())
		if snapshot.SequenceNumber != v.LastSequenceNumber()+1 || orZero(snapshot.ParentSnapshotID) != orZero(head).SnapshotID {
			var err error
			if snapshot, err = t.rebase(ctx, in); errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("%w: %w", errLost, err)
			} else if err != nil {
				return nil, err
			}
		}
		// A decision may be published days later, and time must not run backwards in a table.
		stamped := *snapshot
		stamped.TimestampMs = max(stamped.TimestampMs, v.LastUpdatedMillis())
		updates, next.Sequence = append(updates, setHead(v, t.branch(), &stamped)...), snapshot.SequenceNumber
		if in.Copy == nil && v.SnapshotByName(copyBranch) != nil {
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(copyBranch))
		}
	}
	return s.ledger.catalog.commit(ctx, v, append(updates, table.NewSetPropertiesUpdate(iceberg.Properties{stampProperty: checkpoint.Encode(next)})))
}

// rebase builds an intent's snapshot again, on a table that another engine has
// committed to since the decision. The changes are the difference between the
// snapshot and its base.
func (t *target) rebase(ctx context.Context, in *intent) (*table.Snapshot, error) {
	v := t.version
	head := v.SnapshotByName(t.branch())
	decided, err := new(contents).next(ctx, v.store, in.Snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	if in.Whole {
		moved := *in.Snapshot
		place(&moved, v, head)
		_, err := writeList(ctx, v, &moved, decided.manifests)
		return &moved, err
	}
	if err := t.bind(v.Metadata); err != nil {
		return nil, err
	}
	for _, id := range in.Key {
		t.layout.Schema.Key = append(t.layout.Schema.Key, t.layout.Schema.FindID(id))
	}
	if t.layout.Version = t.layout.Schema.FindID(in.Version); slices.Contains(t.layout.Schema.Key, -1) {
		return nil, errLost
	}
	defer t.unload()
	if err := t.load(ctx, lake.NewWriter(), in.Base); err != nil {
		return nil, err
	}
	described, err := t.replay(ctx, decided, in.Snapshot.SnapshotID)
	if err == nil {
		err = t.follow(ctx, listOf(head))
	}
	if err != nil {
		return nil, err
	}
	snapshot, _, err := t.stage(ctx, v.Metadata, described, true)
	return snapshot, err
}

// replay gives a table the uncommitted changes that lead to a later snapshot, and
// returns the entries of the files that it adds.
func (t *target) replay(ctx context.Context, later *contents, snapshot int64) (map[string]iceberg.DataFile, error) {
	files, changed, err := later.files(ctx, t.version.store, t.contents)
	if err != nil {
		return nil, err
	}
	for _, f := range t.rows.Files() {
		if files[f.Path] == nil {
			f.Kill(f.LiveRows())
		} else if changed[f.Path] {
			f.Kill(&files[f.Path].Deleted)
		}
	}
	described := map[string]iceberg.DataFile{}
	for _, m := range later.manifests {
		if m.SnapshotID() != snapshot || m.ManifestContent() != iceberg.ManifestContentData {
			continue
		}
		entries, err := readEntries(ctx, t.version.store, m.ManifestFile)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if f := files[entry.DataFile().FilePath()]; entry.Status() == iceberg.EntryStatusADDED {
				f.Fresh, f.Killed, described[f.Path] = true, *f.Deleted.Clone(), entry.DataFile()
				t.rows.Adopt(f)
			}
		}
	}
	return described, nil
}

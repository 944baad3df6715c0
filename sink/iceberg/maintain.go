package iceberg

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"millrace/internal/fault"
	"millrace/sink/lake"
)

// restAfterFailure is how many of a table's commits pass before maintenance that has
// failed is tried again.
const restAfterFailure = 100

// maintain tidies a table after a commit. That changes no row, so it needs no
// decision, and a failure only puts it off.
func (s *session) maintain(ctx context.Context, t *target) error {
	if t.rest > 0 {
		t.rest--
		return nil
	}
	err := s.compact(ctx, t)
	if err != nil {
		// The rewritten rows must not reach a later commit, nor their error.
		t.unload()
		if err := s.writer.Flush(ctx); err != nil {
			return err
		}
	} else {
		err = s.trim(ctx, t)
	}
	if err == nil || errors.Is(err, errConflict) || errors.Is(err, lake.ErrOvertaken) {
		return nil
	}
	if s.log.Warn("maintenance is put off", "table", t.name.String(), "error", err); !fault.IsTransient(err) {
		t.rest = restAfterFailure
	}
	return nil
}

func (s *session) compact(ctx context.Context, t *target) error {
	if t.rows != nil {
		if schema, spec, err := t.shape(t.version.Metadata); err != nil || schema.ID != t.schema.ID || spec.ID() != t.partitions.spec.ID() {
			t.unload() // another writer has changed them
		}
	}
	if err := t.open(ctx, s.writer); err != nil {
		return err
	}
	t.committed(t.contents) // changes that came to nothing may have left files
	if rewritten, err := t.rows.Compact(ctx); err != nil || !rewritten {
		return err
	}
	for range maxRaces {
		if err := t.refresh(ctx, s.ledger); err != nil {
			return err
		}
		snapshot, next, err := t.stage(ctx, t.version.Metadata, nil, true)
		if err != nil {
			return err
		}
		snapshot.Summary.Operation = table.OpReplace
		v, err := s.ledger.catalog.commit(ctx, t.version, setHead(t.version, t.branch(), snapshot))
		if err == nil {
			t.version = v
			t.committed(next)
		}
		if !errors.Is(err, errConflict) {
			return err
		}
	}
	return errConflict
}

// trim expires snapshots and, now and then, removes orphans.
func (s *session) trim(ctx context.Context, t *target) error {
	retention := s.config.Retention.withDefaults()
	if !t.version.Properties().GetBool("gc.enabled", true) {
		return nil
	}
	// Expiry reads manifests, so it waits until there is a batch to expire.
	if old := expendable(t.version, retention); len(old) > len(t.version.Snapshots())/10 {
		v, err := s.expire(ctx, t.version, old)
		if err != nil {
			return err
		}
		t.version = v
	}
	if time.Since(t.swept) < retention.Orphans/3 || time.Since(s.ledger.Tables[t.name.Key()].Swept) < retention.Orphans/3 {
		return nil
	}
	t.swept = time.Now().UTC()
	return sweep(ctx, t.version, time.Now().Add(-retention.Orphans))
}

// noteMaintenance lets the records follow compactions and sweeps.
func (s *session) noteMaintenance(next *state) {
	for name, t := range s.tables {
		if stored, known := next.Tables[name.Key()]; known && stored.UUID == t.version.uuid() && stored.Commit == stampOf(t.version).Commit {
			if stored.List = listOf(t.version.CurrentSnapshot()); t.swept.After(stored.Swept) {
				stored.Swept = t.swept
			}
			next.Tables[name.Key()] = stored
		}
	}
}

// expendable returns the snapshots that retention lets go. A table's own settings
// come before ours, and are all that counts for one that we did not create.
func expendable(v *version, ours Retention) (old []table.Snapshot) {
	properties, main := v.Properties(), table.SnapshotRef{}
	if v.CurrentSnapshot() != nil {
		main = v.Ref()
	}
	age := cmp.Or(orZero(main.MaxSnapshotAgeMs), int64(properties.GetInt("history.expire.max-snapshot-age-ms", 0)))
	fewest := cmp.Or(orZero(main.MinSnapshotsToKeep), properties.GetInt("history.expire.min-snapshots-to-keep", 1))
	snapshots := unheld(v)
	most := len(snapshots) + 1
	if age == 0 && properties[createdProperty] == "" {
		return nil
	} else if age == 0 {
		age, most = ours.Age.Milliseconds(), ours.Snapshots
	}
	slices.SortFunc(snapshots, func(a, b table.Snapshot) int { return cmp.Compare(b.SequenceNumber, a.SequenceNumber) })
	for i, s := range snapshots {
		if newer := i + 1; newer >= fewest && (newer >= most || s.TimestampMs < time.Now().UnixMilli()-age) {
			old = append(old, s)
		}
	}
	return old
}

// unheld returns the snapshots that are neither tagged, nor at the head of a branch,
// nor in the history of somebody else's branch.
func unheld(v *version) []table.Snapshot {
	held := map[int64]bool{}
	for name, ref := range v.Refs() {
		if held[ref.SnapshotID] = true; ref.SnapshotRefType == table.BranchRef && name != table.MainBranch && name != copyBranch {
			for _, s := range table.AncestorsOf(ref.SnapshotID, v.SnapshotByID) {
				held[s.SnapshotID] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(v.Snapshots()), func(s table.Snapshot) bool { return held[s.SnapshotID] })
}

// expire removes snapshots, and then the files that only they list. A file is listed
// by an unbroken line of snapshots, so of those that stay only the ends of each
// line need to be read.
func (s *session) expire(ctx context.Context, v *version, old []table.Snapshot) (*version, error) {
	ids, parents := make([]int64, len(old)), map[int64]bool{}
	for i, snapshot := range old {
		ids[i], parents[orZero(snapshot.ParentSnapshotID)] = snapshot.SnapshotID, true
	}
	next, err := s.ledger.catalog.commit(ctx, v, []table.Update{table.NewRemoveSnapshotsUpdate(ids, false)})
	if err != nil {
		return nil, err
	}
	// A catalog may have let a tag in meanwhile, so its answer says what has gone.
	old = slices.DeleteFunc(old, func(s table.Snapshot) bool { return next.SnapshotByID(s.SnapshotID) != nil })
	ends := slices.DeleteFunc(slices.Clone(next.Snapshots()), func(s table.Snapshot) bool {
		head := s.SnapshotID == orZero(next.CurrentSnapshot()).SnapshotID
		// After a gap in the sequence, files may have come in from another branch.
		parent := next.SnapshotByID(orZero(s.ParentSnapshotID))
		return !head && !parents[s.SnapshotID] && parent != nil && parent.SequenceNumber == s.SequenceNumber-1
	})
	needed, err := reachable(ctx, v.store, ends, nil)
	if err != nil {
		return nil, err
	}
	unneeded, err := reachable(ctx, v.store, old, needed)
	if err != nil {
		return nil, err
	}
	return next, inParallel(slices.Collect(maps.Keys(unneeded)), func(_ int, path string) error { return v.store.Remove(ctx, path) })
}

// reachable returns the paths of all files that the snapshots need. If except is
// set, those are left out, and so is whatever has already been removed.
func reachable(ctx context.Context, store lake.Store, snapshots []table.Snapshot, except map[string]bool) (map[string]bool, error) {
	var lock sync.Mutex
	found := map[string]bool{}
	isNew := func(path string) bool {
		lock.Lock()
		defer lock.Unlock()
		if found[path] || except[path] {
			return false
		}
		found[path] = true
		return true
	}
	return found, inParallel(snapshots, func(_ int, s table.Snapshot) error {
		isNew(s.ManifestList)
		manifests, err := readList(ctx, store, s.ManifestList)
		for _, m := range manifests {
			var entries []iceberg.ManifestEntry
			if err == nil && isNew(m.FilePath()) {
				entries, err = readEntries(ctx, store, m)
			}
			for _, entry := range entries {
				isNew(entry.DataFile().FilePath())
			}
		}
		if except != nil && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

var (
	timedUUID = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}`)
	draftFile = regexp.MustCompile(`^\.[A-Z2-7]{26}\.tmp$`)
)

// sweep removes the files that we began for this table before a time, and that no
// snapshot lists. Those of other engines and of dropped tables have other names.
func sweep(ctx context.Context, v *version, before time.Time) error {
	listed, err := reachable(ctx, v.store, v.Snapshots(), nil)
	if err != nil {
		return err
	}
	names := map[string]bool{} // another engine may spell a folder otherwise
	for file := range listed {
		names[path.Base(file)] = true
	}
	for _, folder := range []string{folderOf(v, "data"), folderOf(v, "metadata")} {
		entries, err := v.store.List(ctx, folder)
		if err != nil {
			return err
		}
		err = inParallel(entries, func(_ int, entry lake.Entry) error {
			orphan := draftFile.MatchString(entry.Name) && entry.Modified.Before(before)
			if strings.Contains(entry.Name, v.tag()) && !names[entry.Name] {
				id, err := uuid.Parse(timedUUID.FindString(entry.Name))
				orphan = err == nil && time.Unix(id.Time().UnixTime()).Before(before)
			}
			if !orphan {
				return nil
			}
			return v.store.Remove(ctx, folder+"/"+entry.Name)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// purge removes a table's history after a copy that may hide what the old rows show.
func (s *session) purge(ctx context.Context, v *version, before time.Time) (_ *version, err error) {
	if old := unheld(v); len(old) > 0 {
		if v, err = s.expire(ctx, v, old); err != nil {
			return nil, err
		}
	}
	if len(v.Snapshots()) > 1 {
		s.log.Warn("tags or branches keep rows from before the copy, which a new mask does not hide", "table", v.name.String())
	}
	return v, sweep(ctx, v, before)
}

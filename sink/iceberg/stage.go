package iceberg

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"

	"millrace/internal/change"
	"millrace/sink/lake"
)

// A data file's deletes are written anew as one file, unless they are more than
// fewDeletes and in fewer than maxDeleteFiles.
const fewDeletes, maxDeleteFiles = 20_000, 4

// staging builds a table's next snapshot. It changes nothing in the table, so it may
// be thrown away. No file is removed after a failure, because the commit may have landed.
type staging struct {
	*target
	// metadata has the schemas and specs of the snapshot, which may not be committed yet.
	metadata table.Metadata
	snapshot *table.Snapshot
	added    []iceberg.DataFile
	removed  map[string]*listing
}

func newSnapshot(v *version, parent *table.Snapshot, schema int) *table.Snapshot {
	s := &table.Snapshot{SnapshotID: rand.Int64(), SchemaID: &schema}
	place(s, v, parent)
	return s
}

// place makes a snapshot the next of a version.
func place(s *table.Snapshot, v *version, parent *table.Snapshot) {
	s.SequenceNumber, s.TimestampMs, s.ParentSnapshotID = v.LastSequenceNumber()+1, max(time.Now().UnixMilli(), v.LastUpdatedMillis()), nil
	if parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
}

// stage writes the deletes and manifests for a table's flushed changes. It returns
// no snapshot if there are none, unless always is set. described holds the fresh
// files that have no footer.
func (t *target) stage(ctx context.Context, m table.Metadata, described map[string]iceberg.DataFile, always bool) (*table.Snapshot, *contents, error) {
	schema, _, err := t.shape(m)
	if err != nil {
		return nil, nil, err
	}
	s := &staging{target: t, metadata: m, removed: map[string]*listing{}}
	s.snapshot = newSnapshot(t.version, t.version.SnapshotByName(t.branch()), schema.ID)
	if err := s.gather(ctx, described); err != nil || len(s.added)+len(s.removed) == 0 && !always {
		return nil, nil, err
	}
	manifests, err := s.writeManifests(ctx)
	if err != nil {
		return nil, nil, err
	}
	next, err := writeList(ctx, t.version, s.snapshot, manifests)
	if err != nil {
		return nil, nil, err
	}
	s.summarize(next)
	return s.snapshot, next, nil
}

// gather finds the files that come and go.
func (s *staging) gather(ctx context.Context, described map[string]iceberg.DataFile) (err error) {
	data, deletes := map[string]*listing{}, s.contents.deletes()
	for l := range s.contents.all {
		data[l.id] = l
	}
	var marked []deleteFile
	stays := map[string]bool{} // the data files whose old deletes are still needed
	for _, f := range s.rows.Files() {
		if f.Fresh && f.Live() > 0 {
			file := described[f.Path]
			if file == nil {
				if file, err = s.describe(f); err != nil {
					return err
				}
			}
			s.added, data[f.Path] = append(s.added, file), listingOf(file)
		}
		old := f.Deleted.GetCardinality() - f.Killed.GetCardinality()
		switch {
		case f.Killed.IsEmpty():
			stays[f.Path] = true
		case f.Live() == 0 && !f.Fresh:
			s.removed[f.Path] = data[f.Path]
		case f.Live() == 0:
		case s.metadata.Version() == 2 && old > fewDeletes && len(deletes[f.Path]) < maxDeleteFiles:
			marked, stays[f.Path] = append(marked, deleteFile{data[f.Path], &f.Killed}), true
		default:
			marked = append(marked, deleteFile{data[f.Path], &f.Deleted})
		}
	}
	// Another engine's delete file may cover several data files, and goes with the last.
	for l := range s.contents.all {
		if l.kind == iceberg.EntryContentPosDeletes && len(s.added)+len(marked)+len(s.removed) > 0 &&
			!slices.ContainsFunc(l.targets, func(path string) bool { return stays[path] }) {
			s.removed[l.id] = l
		}
	}
	written := make([]iceberg.DataFile, len(marked))
	err = inParallel(marked, func(i int, d deleteFile) (err error) {
		written[i], err = s.writeDeletes(ctx, d)
		return err
	})
	s.added = append(s.added, written...)
	return err
}

func (s *staging) describe(f *lake.File) (iceberg.DataFile, error) {
	file, err := table.DataFileFromMetadata(table.DataFileArgs{
		Schema: s.schema, Spec: s.partitions.spec, Properties: s.metadata.Properties(), PartitionValues: s.partitions.values[f.Partition],
		Format: iceberg.ParquetFile, Content: iceberg.EntryContentData, Metadata: f.Footer, FilePath: f.Path, FileSize: f.Size,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return file, nil
}

// deleteFile is deletes to be written for one data file.
type deleteFile struct {
	of        *listing
	positions *lake.Positions
}

func (s *staging) writeDeletes(ctx context.Context, d deleteFile) (iceberg.DataFile, error) {
	spec := s.metadata.PartitionSpecByID(d.of.spec)
	if s.metadata.Version() >= 3 {
		bitmap := dv.NewRoaringPositionBitmap()
		d.positions.Iterate(func(position uint32) bool { bitmap.Set(uint64(position)); return true })
		vectors := dv.NewDVWriter(fileIO{ctx, s.version.store}, func(int32) *iceberg.PartitionSpec { return spec })
		vectors.Load(d.of.path, bitmap, int32(d.of.spec), d.of.partition)
		files, err := vectors.Flush(ctx, newPath(s.version, vectorPath))
		if err != nil {
			return nil, err
		}
		return files[0], nil
	}
	row := change.Row{change.TextValue(d.of.path), change.Null}
	f, err := lake.WriteRows(ctx, s.version.store, newPath(s.version, deletesPath), positionDeletes.Columns, func(yield func(change.Row) bool) {
		d.positions.Iterate(func(position uint32) bool { row[1] = change.IntValue(int64(position)); return yield(row) })
	})
	if err != nil {
		return nil, err
	}
	builder, err := iceberg.NewDataFileBuilder(*spec, iceberg.EntryContentPosDeletes, f.Path, iceberg.ParquetFile, d.of.partition, nil, nil, int64(f.Rows), f.Size)
	if err != nil {
		return nil, err
	}
	bound := func(position uint32) map[int][]byte {
		return map[int][]byte{pathFieldID: []byte(d.of.path), positionFieldID: binary.LittleEndian.AppendUint64(nil, uint64(position))}
	}
	return builder.ReferencedDataFile(d.of.path).LowerBoundValues(bound(d.positions.Minimum())).UpperBoundValues(bound(d.positions.Maximum())).Build(), nil
}

// summarize counts what the snapshot has. Some engines answer count(*) from it.
func (s *staging) summarize(next *contents) {
	counts := map[string]int64{}
	count := func(what string, l *listing) {
		files, rows, size := what+"-data-files", what+"-records", what+"-files-size"
		switch l.kind {
		case iceberg.EntryContentPosDeletes:
			files, rows = what+"-delete-files", what+"-position-deletes"
		case iceberg.EntryContentEqDeletes:
			files, rows = what+"-delete-files", what+"-equality-deletes"
		default:
			if what == "removed" {
				files, rows = "deleted-data-files", "deleted-records"
			}
		}
		counts[files], counts[rows], counts[size] = counts[files]+1, counts[rows]+l.count, counts[size]+l.size
	}
	for _, total := range []string{"data-files", "delete-files", "records", "files-size", "position-deletes", "equality-deletes"} {
		counts["total-"+total] = 0
	}
	for l := range next.all {
		count("total", l)
	}
	for _, file := range s.added {
		count("added", listingOf(file))
	}
	for _, l := range s.removed {
		count("removed", l)
	}
	summary := &table.Summary{Operation: table.OpOverwrite, Properties: iceberg.Properties{}}
	if counts["added-data-files"] == 0 {
		summary.Operation = table.OpDelete
	} else if counts["added-delete-files"] == 0 && len(s.removed) == 0 {
		summary.Operation = table.OpAppend
	}
	for key, n := range counts {
		summary.Properties[key] = strconv.FormatInt(n, 10)
	}
	s.snapshot.Summary = summary
}

// setHead returns the updates that add a snapshot to a branch, whose retention stays.
func setHead(v *version, branch string, s *table.Snapshot) []table.Update {
	move := table.NewSetSnapshotRefUpdate(branch, s.SnapshotID, table.BranchRef, 0, 0, 0)
	for name, ref := range v.Refs() {
		if name == branch {
			move.MaxRefAgeMs, move.MaxSnapshotAgeMs, move.MinSnapshotsToKeep = orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep)
		}
	}
	return []table.Update{table.NewAddSnapshotUpdate(s), move}
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

package iceberg

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// copyBranch holds a table while it is rebuilt, so that readers keep the old rows.
const copyBranch = "millrace_copy"

// target is a table as a session works on it.
type target struct {
	name       change.TableName
	definition *change.Schema // nil if the table is only read
	settings   Settings
	version    *version
	copy       *rebuild

	// Set by bind.
	schema     *iceberg.Schema
	partitions *partitioner
	layout     lake.Layout

	// Set by load. A table that takes no changes is never loaded.
	rows     *lake.Table
	contents *contents
	dirty    bool
	purge    time.Time // for the next commit
	rest     int       // commits to let pass before maintenance is tried again
	swept    time.Time
}

func (t *target) branch() string {
	if t.copy != nil {
		return copyBranch
	}
	return table.MainBranch
}

func listOf(s *table.Snapshot) string {
	if s == nil {
		return ""
	}
	return s.ManifestList
}

// shape returns the schema and the spec that new rows are written with.
func (t *target) shape(m table.Metadata) (*iceberg.Schema, iceberg.PartitionSpec, error) {
	if t.copy == nil {
		return m.CurrentSchema(), m.PartitionSpec(), nil
	}
	schema, spec := schemaByID(m, t.copy.Schema), m.PartitionSpecByID(t.copy.Spec)
	if schema == nil || spec == nil {
		return nil, iceberg.PartitionSpec{}, fault.Fix(errors.New("the schema of its unfinished copy has been removed"), recopy)
	}
	return schema, *spec, nil
}

func schemaByID(m table.Metadata, id int) *iceberg.Schema {
	for _, schema := range m.Schemas() {
		if schema.ID == id {
			return schema
		}
	}
	return nil
}

const recopy = "run `millrace recopy` to write the table again"

// bind lays the table out as the metadata has it, which may not be committed yet.
func (t *target) bind(m table.Metadata) error {
	if m.Version() < 2 {
		return fault.Fix(errors.New("it has format version 1, which has no row deletes"), "set its format-version to 2")
	}
	schema, spec, err := t.shape(m)
	if err != nil {
		return err
	}
	t.schema, t.layout = schema, layoutOf(schema)
	if t.definition != nil {
		if err := match(&t.layout, schema, t.definition, t.settings); err != nil {
			return err
		}
	}
	if t.partitions, err = newPartitioner(spec, t.layout.Schema.Columns, t.settings.PartitionBy); err != nil {
		return err
	}
	v := t.version
	t.layout.Store, t.layout.PartitionOf = v.store, t.partitions.of
	t.layout.NewPath = func() string { return newPath(v, dataPath) }
	return nil
}

// The paths of our files within a table, from its tag and a UUID that tells their age.
// They follow the Java library's names, since some stores accept no others.
const (
	dataPath     = "data/%s-%s.parquet"
	deletesPath  = "data/%s-%s-deletes.parquet"
	vectorPath   = "data/%s-%s-deletes.puffin"
	manifestPath = "metadata/%[2]s-m%[1]s.avro"
	listPath     = "metadata/snap-%s-0-%s.avro"
)

// tag is a number that tells a table's files from those of a table that had its folder.
func (v *version) tag() string {
	id := v.TableUUID()
	return fmt.Sprint(binary.BigEndian.Uint64(id[8:]) >> 1)
}

func newPath(v *version, pattern string) string {
	folder, name, _ := strings.Cut(pattern, "/")
	return folderOf(v, folder) + "/" + fmt.Sprintf(name, v.tag(), uuid.Must(uuid.NewV7()))
}

func folderOf(v *version, kind string) string {
	return cmp.Or(v.Properties()["write."+kind+".path"], v.Location()+"/"+kind)
}

// load reads the files of a manifest list. The table must be bound.
func (t *target) load(ctx context.Context, writer *lake.Writer, list string) error {
	t.rows, t.contents = writer.NewTable(t.layout), &contents{}
	return t.follow(ctx, list)
}

// open loads the table, unless it is loaded.
func (t *target) open(ctx context.Context, writer *lake.Writer) error {
	if t.rows != nil {
		return nil
	}
	if err := t.bind(t.version.Metadata); err != nil {
		return err
	}
	return t.load(ctx, writer, listOf(t.version.SnapshotByName(t.branch())))
}

func (t *target) unload() {
	if t.rows != nil {
		t.rows.Close()
	}
	t.rows, t.contents, t.dirty = nil, nil, false
}

// follow moves on to another snapshot, and carries the flushed changes over to it.
func (t *target) follow(ctx context.Context, list string) error {
	if list == t.contents.list {
		return nil
	}
	next, err := t.contents.next(ctx, t.version.store, list)
	if err != nil {
		return err
	}
	files, changed, err := next.files(ctx, t.version.store, t.contents)
	if err != nil {
		return err
	}
	t.contents, t.rows.Unreadable = next, nil
	for l := range next.all {
		if l.kind == iceberg.EntryContentEqDeletes {
			t.rows.Unreadable = fault.Fix(errors.New("another engine has written equality deletes to it"), "have that engine compact them away, or "+recopy)
		}
	}
	if len(t.layout.Schema.Key) > 0 && t.rows.Unreadable != nil {
		return t.rows.Unreadable
	}
	return t.rows.Follow(ctx, files, changed)
}

// refresh takes in what others have committed to a loaded table.
func (t *target) refresh(ctx context.Context, l *ledger) error {
	v, err := l.catalog.load(ctx, t.name, t.version)
	if err != nil {
		return err
	}
	stored := l.Tables[t.name.Key()]
	if (stored.Copy == nil) != (t.copy == nil) {
		return checkpoint.ErrStale
	}
	if err := checkWhole(v, l, stored); err != nil {
		return err
	}
	t.version = v
	schema, _, err := t.shape(v.Metadata)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(t.layout.Schema.Columns, func(c change.Column) bool { _, there := schema.FindFieldByID(c.ID); return !there }) {
		return checkpoint.ErrStale // the new files have a column that the table has lost
	}
	if err = t.follow(ctx, listOf(v.SnapshotByName(t.branch()))); errors.Is(err, fs.ErrNotExist) {
		return fault.Transient(err) // rewritten and expired meanwhile, so the changes are read again
	}
	return err
}

// checkWhole makes sure that a table still holds all that was published in it.
func checkWhole(v *version, l *ledger, stored record) error {
	switch {
	case v == nil || v.uuid() != stored.UUID:
		return fault.Fix(errors.New("it was removed or replaced after the pipeline wrote it"), recopy)
	case stampOf(v).Ledger != "" && stampOf(v).Ledger != l.table.uuid():
		return fault.Fix(fmt.Errorf("the pipeline %q has taken it over", stampOf(v).Pipeline), "run one pipeline for each table")
	case stampOf(v).Commit < stored.Commit || rolledBack(v, (&target{copy: stored.Copy}).branch()):
		return fault.Fix(errors.New("it was rolled back, and lacks changes that the checkpoint has passed"), "set it to its newest snapshot again, or "+recopy)
	}
	return nil
}

// rolledBack reports whether a branch's history passes by our last snapshot. Where
// expiry has cut the history short, nothing speaks against it.
func rolledBack(v *version, branch string) bool {
	ours := stampOf(v).Sequence
	for s := v.SnapshotByName(branch); ours != 0; s = v.SnapshotByID(*s.ParentSnapshotID) {
		switch {
		case s == nil || s.SequenceNumber < ours:
			return true
		case s.SequenceNumber == ours:
			return false
		case s.ParentSnapshotID == nil:
			return slices.ContainsFunc(v.Snapshots(), func(other table.Snapshot) bool { return other.SequenceNumber == ours })
		case v.SnapshotByID(*s.ParentSnapshotID) == nil:
			return false
		}
	}
	return false
}

// partitionName is equal for the files of one partition.
func partitionName(spec int, values map[int]any) string {
	name := fmt.Sprint(spec)
	for _, id := range slices.Sorted(maps.Keys(values)) {
		if values[id] != nil {
			name += fmt.Sprintf("/%d=%q", id, fmt.Sprint(values[id]))
		}
	}
	return name
}

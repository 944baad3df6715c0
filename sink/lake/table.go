package lake

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"millrace/internal/change"
)

// Positions is a set of a file's rows.
type Positions = roaring.Bitmap

// File is a data file of a table.
type File struct {
	Path string
	// Partition is equal for files whose rows may share a file.
	Partition string
	Size      int64
	Rows      uint32
	// Deleted holds the rows that are gone, and Killed those among them that went
	// since the last commit.
	Deleted, Killed Positions
	// Fresh marks a file written since the last commit. After Writer.Flush it has a Footer.
	Fresh  bool
	Footer *metadata.FileMetaData

	number   uint32
	replaced bool // by a compaction that is not committed yet
	draft
}

// Live counts the rows that are not deleted.
func (f *File) Live() int64 { return int64(f.Rows) - int64(f.Deleted.GetCardinality()) }

// LiveRows returns the rows that are not deleted.
func (f *File) LiveRows() *Positions { return roaring.Flip(&f.Deleted, 0, uint64(f.Rows)) }

// Layout is what a format tells a Table about itself.
type Layout struct {
	// Schema has the stored columns, with field IDs. Without a Key, rows form a multiset.
	Schema *change.Schema
	// Version is the column whose greater value wins among rows of one key, or -1.
	Version int
	// PartitionOf names the partition of a stored row.
	PartitionOf func(change.Row) string
	// Opaque, if set, says why rows cannot be read whole, and so cannot be rewritten.
	Opaque error
	Store  Store
	// NewPath names a new data file.
	NewPath func() string
}

// Table applies changes to a set of Parquet files. Every new row is appended, and
// the row that it replaces is marked as deleted. The format commits both.
type Table struct {
	Layout
	// Unreadable, if set, says why the files and their deletes are not the table's
	// rows. It then takes appends only.
	Unreadable error
	// ZeroDates counts the all-zero dates that became NULL.
	ZeroDates int64

	writer  *Writer
	files   map[uint32]*File
	last    uint32
	open    map[string]*File // by partition
	indexes []*index
	remover *index // of a keyless table: the one that its waiting removals are in
	codecs  map[*change.Schema]*codec

	run     []change.Row // neighbouring rows on their way to runFile
	runFile *File
	key     []byte
}

// NewTable returns a table without files.
func (w *Writer) NewTable(layout Layout) *Table {
	return &Table{Layout: layout, writer: w, files: map[uint32]*File{}, open: map[string]*File{}, codecs: map[*change.Schema]*codec{}}
}

// Close frees the indexes.
func (t *Table) Close() { t.dropIndexes() }

// Files lists the files in the order that the table got them.
func (t *Table) Files() []*File {
	return slices.SortedFunc(maps.Values(t.files), func(a, b *File) int { return cmp.Compare(a.number, b.number) })
}

// Adopt adds a file, before any change is written.
func (t *Table) Adopt(f *File) {
	t.last++
	f.number, t.files[t.last] = t.last, f
}

func (t *Table) alive(at place) bool {
	f := t.files[at.file]
	return f != nil && !f.Deleted.Contains(at.row)
}

func (t *Table) kill(at place) {
	if f := t.files[at.file]; f.Deleted.CheckedAdd(at.row) {
		f.Killed.Add(at.row)
	}
}

// Kill deletes rows of a file.
func (f *File) Kill(rows *Positions) {
	f.Killed.Or(roaring.AndNot(rows, &f.Deleted))
	f.Deleted.Or(rows)
}

// append adds a stored row, which must stay valid until drain. It replaces its
// rivals in the index by, if that is set.
func (t *Table) append(ctx context.Context, row change.Row, by *index) error {
	if partition := t.PartitionOf(row); len(t.run) == 0 || partition != t.runFile.Partition {
		if err := t.drain(ctx); err != nil {
			return err
		}
		f := t.open[partition]
		if f == nil || f.sealed {
			f = &File{Path: t.NewPath(), Partition: partition, Fresh: true, draft: draft{store: t.Store, columns: t.Schema.Columns}}
			t.open[partition] = f
			t.Adopt(f)
		}
		t.runFile = f
	}
	for _, x := range t.indexes {
		do := add
		if x == by {
			do = put
		}
		t.queue(x, do, row, place{t.runFile.number, t.runFile.Rows + uint32(len(t.run))})
	}
	t.run = append(t.run, row)
	return nil
}

// drain copies the appended rows to their file.
func (t *Table) drain(ctx context.Context) error {
	rows := t.run
	if t.run = rows[:0]; len(rows) == 0 {
		return nil
	}
	defer clear(rows)
	if err := t.writer.add(ctx, t.runFile, rows); err != nil {
		return err
	}
	return t.writer.relieve()
}

func (t *Table) read(ctx context.Context, f *File, schema *change.Schema, rows *Positions, emit func(*change.Batch) error) error {
	if t.Unreadable != nil || rows.IsEmpty() {
		return t.Unreadable
	}
	if f.Fresh {
		if err := t.writer.finish(ctx, func(other *File) bool { return other == f }); err != nil {
			return err
		}
	}
	return Read(ctx, t.Store, f, schema, rows, emit)
}

// Scan emits the live rows of a table with no changes waiting.
func (t *Table) Scan(ctx context.Context, emit func(*change.Batch) error) error {
	for _, f := range t.Files() {
		if err := t.read(ctx, f, t.Schema, f.LiveRows(), emit); err != nil {
			return err
		}
	}
	return nil
}

// Committed notes that the format has stored the files and their deletes, and has
// dropped those with no row left.
func (t *Table) Committed() {
	for number, f := range t.files {
		if f.Live() == 0 {
			delete(t.files, number)
		}
		f.Fresh, f.Footer, f.Killed = false, nil, Positions{}
	}
	clear(t.open)
}

// ErrOvertaken means that another writer changed the files that were being compacted.
var ErrOvertaken = errors.New("another writer changed the same files")

// Follow takes over what another writer has committed. listed holds the table's
// files as they are now, and changed says whose deletes are new; only for those does
// Deleted count. The changes since the last commit, which must be flushed, are
// carried over as if they had come after the other writer's.
func (t *Table) Follow(ctx context.Context, listed map[string]*File, changed map[string]bool) error {
	var gone, fresh []*File
	compacting := false
	for number, f := range t.files {
		now := listed[f.Path]
		compacting = compacting || f.replaced
		switch {
		case f.Fresh:
			fresh = append(fresh, f)
		case f.replaced && (now == nil || changed[f.Path]):
			return ErrOvertaken
		case now == nil:
			if delete(t.files, number); !f.Killed.IsEmpty() {
				gone = append(gone, f)
			}
		case changed[f.Path]:
			now.Kill(&f.Killed)
			if !roaring.AndNot(&f.Deleted, &now.Deleted).IsEmpty() {
				t.dropIndexes() // rows have come back, whose entries may be merged away
			}
			f.Deleted, f.Killed = now.Deleted, now.Killed
		}
		delete(listed, f.Path)
	}
	for _, f := range listed {
		t.Adopt(f)
		for _, x := range t.indexes {
			if err := t.queueRows(ctx, x, add, f, f.LiveRows()); err != nil {
				return err
			}
		}
	}
	if len(t.Schema.Key) == 0 || compacting {
		fresh = nil
	}
	if len(listed) == 0 || len(gone)+len(fresh) == 0 {
		return t.settle()
	}
	return t.redo(ctx, gone, fresh)
}

// redo deletes again the rows that were deleted from files which are gone, wherever
// they are now, and lets the rows of fresh files replace those of their keys.
func (t *Table) redo(ctx context.Context, gone, fresh []*File) error {
	identity := t.Schema.Key
	if len(identity) == 0 {
		for at := range t.Schema.Columns {
			identity = append(identity, at)
		}
	}
	x, err := t.indexOn(ctx, identity, false)
	if err != nil {
		return err
	}
	for _, f := range gone {
		if err := t.queueRows(ctx, x, removeOld, f, &f.Killed); err != nil {
			return err
		}
	}
	for _, f := range fresh {
		if err := t.queueRows(ctx, x, put, f, f.LiveRows()); err != nil {
			return err
		}
	}
	return t.settle()
}

package lake

import (
	"context"
	"sync/atomic"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"millrace/internal/change"
)

const (
	// A partition's rows become a row group at rowGroupBytes. Once all partitions
	// together hold waitingBytes, the largest goes early.
	rowGroupBytes, waitingBytes = 16 << 20, 32 << 20
	// columnBytes is the cost of a column in a partition, apart from its values.
	columnBytes  = 128
	maxOpenFiles = 128
	// A commit is due at this size of files, or this many column chunks, whose
	// statistics stay in memory until then.
	commitBytes, commitChunks = 256 << 20, 20_000
	publishers                = 8
)

// Writer turns rows into Parquet files, in bounded memory however many partitions
// there are. One row group is encoded in the background while the next gathers.
type Writer struct {
	store   Store
	folder  string
	columns []Column

	waiting map[string]*rowGroup
	size    int       // of the waiting groups
	chunks  int       // encoded since Finish
	busy    *rowGroup // being encoded, or free for reuse once encoding.Wait returns
	spare   *rowGroup
	written atomic.Int64

	encoding errgroup.Group
	// The rest belongs to the encoding goroutine while it runs.
	open     map[string]*parquetFile
	finished []File
}

type rowGroup struct {
	vectors []vector
	size    int
}

// NewWriter returns a writer of files in a folder.
func NewWriter(store Store, folder string, columns []Column) *Writer {
	return &Writer{store: store, folder: folder, columns: columns, waiting: map[string]*rowGroup{}, open: map[string]*parquetFile{}}
}

// Add copies rows of one partition. Required columns must not be NULL.
func (w *Writer) Add(ctx context.Context, partition string, rows []change.Row) error {
	group, added := w.waiting[partition], 0
	if group == nil {
		if group, w.spare = w.spare, nil; group == nil {
			group = &rowGroup{vectors: make([]vector, len(w.columns))}
		}
		w.waiting[partition], added = group, columnBytes*len(w.columns)
	}
	for i := range w.columns {
		added += group.vectors[i].add(&w.columns[i], rows)
	}
	group.size, w.size = group.size+added, w.size+added
	if group.size < rowGroupBytes {
		if w.size < waitingBytes {
			return nil
		}
		for other, g := range w.waiting {
			if g.size > group.size {
				partition, group = other, g
			}
		}
	}
	return w.handOver(ctx, partition)
}

func (w *Writer) full() bool {
	return w.written.Load() >= commitBytes || w.chunks+len(w.waiting)*len(w.columns) >= commitChunks
}

func (w *Writer) handOver(ctx context.Context, partition string) error {
	if err := w.encoding.Wait(); err != nil {
		return err
	}
	group := w.waiting[partition]
	delete(w.waiting, partition)
	// Among many partitions, recycled memory would sit uncounted in small ones.
	if len(w.waiting) == 0 {
		w.spare = w.busy
	}
	w.busy, w.size, w.chunks = group, w.size-group.size, w.chunks+len(w.columns)
	w.encoding.Go(func() error { return w.encode(ctx, partition, group) })
	return nil
}

func (w *Writer) encode(ctx context.Context, partition string, group *rowGroup) (err error) {
	f := w.open[partition]
	if f == nil {
		name := File{Path: w.folder + "/" + uuid.Must(uuid.NewV7()).String() + ".parquet", Partition: partition}
		if f, err = startFile(w.store, name, w.columns, group.vectors); err != nil {
			return err
		}
		w.open[partition] = f
	}
	before := f.Size
	if err := f.addRowGroup(w.columns, group.vectors); err != nil {
		return err
	}
	w.written.Add(f.Size - before)
	for i := range group.vectors {
		group.vectors[i].reset()
	}
	if group.size = 0; len(w.open) <= maxOpenFiles {
		return nil
	}
	delete(w.open, partition)
	err = f.publish(ctx)
	w.finished = append(w.finished, f.File)
	return err
}

// Finish publishes everything added since it was last called.
func (w *Writer) Finish(ctx context.Context) ([]File, error) {
	for partition := range w.waiting {
		if err := w.handOver(ctx, partition); err != nil {
			return nil, err
		}
	}
	if err := w.encoding.Wait(); err != nil {
		return nil, err
	}
	var uploads errgroup.Group
	uploads.SetLimit(publishers)
	for _, f := range w.open {
		uploads.Go(func() error { return f.publish(ctx) })
	}
	err, files := uploads.Wait(), w.finished
	for _, f := range w.open {
		files = append(files, f.File)
	}
	clear(w.open)
	w.finished, w.chunks = nil, 0
	w.written.Store(0)
	return files, err
}

// Close discards the files that are not published.
func (w *Writer) Close() {
	_ = w.encoding.Wait() // whoever closes has given these rows up
	for _, f := range w.open {
		f.draft.Close()
	}
}

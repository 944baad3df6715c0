package lake

import (
	"context"
	"iter"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"millrace/internal/change"
)

const (
	// A file's rows become a row group at rowGroupBytes. Once all files together
	// hold waitingBytes, the largest goes early.
	rowGroupBytes, waitingBytes = 16 << 20, 32 << 20
	// fileBytes of values, before compression, end a file.
	fileBytes = 384 << 20
	// columnBytes is the cost of a column in a file, apart from its values.
	columnBytes  = 128
	maxOpenFiles = 128
	// A commit is due at this size of files, or this many column chunks, whose
	// statistics stay in memory until then.
	commitBytes, commitChunks = 256 << 20, 20_000
	// Transfers is how many files go to or come from a store at a time.
	Transfers = 8
)

// Writer holds the memory of all tables of a session within one budget, however
// many tables and partitions there are. One row group is encoded in the background
// while the next gathers.
type Writer struct {
	waiting map[*File]*rowGroup
	open    map[*File]bool // have row groups, and no footer yet
	size    int            // of the waiting groups
	chunks  int            // begun since Flush
	busy    *rowGroup      // being encoded, or free for reuse once encoding.Wait returns
	spare   *rowGroup
	written atomic.Int64

	encoding errgroup.Group

	unsettled   map[*Table]bool
	steps       int // waiting in those tables
	filterBytes int // of all indexes
}

type rowGroup struct {
	vectors []vector
	size    int
}

// draft is the state of a File that is not published yet.
type draft struct {
	store   Store
	columns []change.Column
	bytes   int
	sealed  bool         // takes no more rows
	out     *parquetFile // belongs to the encoding goroutine while that runs
}

// NewWriter returns a writer with nothing in it.
func NewWriter() *Writer {
	return &Writer{waiting: map[*File]*rowGroup{}, open: map[*File]bool{}, unsettled: map[*Table]bool{}}
}

// add copies rows into a file that is not sealed. It may seal any file.
func (w *Writer) add(ctx context.Context, f *File, rows []change.Row) error {
	group, added := w.waiting[f], 0
	if group == nil {
		if group, w.spare = w.spare, nil; group == nil || len(group.vectors) != len(f.columns) {
			group = &rowGroup{vectors: make([]vector, len(f.columns))}
		}
		w.waiting[f], added, w.chunks = group, columnBytes*len(f.columns), w.chunks+len(f.columns)
	}
	for i := range f.columns {
		added += group.vectors[i].add(&f.columns[i], i, rows)
	}
	f.Rows += uint32(len(rows))
	group.size, w.size = group.size+added, w.size+added
	if group.size < rowGroupBytes {
		if w.size < waitingBytes {
			return nil
		}
		for other, g := range w.waiting {
			if g.size > group.size {
				f, group = other, g
			}
		}
	}
	return w.handOver(ctx, f)
}

func (w *Writer) full() bool { return w.written.Load() >= commitBytes || w.chunks >= commitChunks }

func (w *Writer) take(f *File) *rowGroup {
	group := w.waiting[f]
	if group != nil {
		delete(w.waiting, f)
		w.size, f.bytes = w.size-group.size, f.bytes+group.size
	}
	return group
}

func (w *Writer) handOver(ctx context.Context, f *File) error {
	if err := w.encoding.Wait(); err != nil {
		return err
	}
	group := w.take(f)
	// Among many files, recycled memory would sit uncounted in small ones.
	if len(w.waiting) == 0 {
		w.spare = w.busy
	}
	w.busy, w.open[f] = group, true
	last := len(w.open) > maxOpenFiles || f.bytes >= fileBytes
	if f.sealed = last; last {
		delete(w.open, f)
	}
	w.encoding.Go(func() error { return w.encode(ctx, f, group, last) })
	return nil
}

// encode adds a row group, if there is one, and publishes the file after its last.
func (w *Writer) encode(ctx context.Context, f *File, group *rowGroup, last bool) (err error) {
	if f.out == nil {
		if f.out, err = startFile(f.store, f.Path, f.columns, group.vectors); err != nil {
			return err
		}
	}
	if last {
		defer f.out.draft.Close()
	}
	if group != nil {
		before := f.out.size
		if err := f.out.addRowGroup(f.columns, group.vectors); err != nil {
			return err
		}
		w.written.Add(f.out.size - before)
		for i := range group.vectors {
			group.vectors[i].reset()
		}
		group.size = 0
	}
	if last {
		f.Footer, err = f.out.publish(ctx)
		f.Size, f.out = f.out.size, nil
	}
	return err
}

// finish seals and publishes the chosen files.
func (w *Writer) finish(ctx context.Context, chosen func(*File) bool) error {
	if err := w.encoding.Wait(); err != nil {
		return err
	}
	for f := range w.waiting {
		if chosen(f) {
			w.open[f] = true
		}
	}
	var uploads errgroup.Group
	uploads.SetLimit(Transfers)
	for f := range w.open {
		if chosen(f) {
			group := w.take(f)
			f.sealed = true
			delete(w.open, f)
			uploads.Go(func() error { return w.encode(ctx, f, group, true) })
		}
	}
	return uploads.Wait()
}

// Flush publishes every table's files, and finds the rows that its changes replace.
func (w *Writer) Flush(ctx context.Context) error {
	var files errgroup.Group
	files.Go(func() error { return w.finish(ctx, func(*File) bool { return true }) })
	err := w.settle()
	if err := files.Wait(); err != nil {
		return err
	}
	w.chunks = 0
	w.written.Store(0)
	return err
}

func (w *Writer) settle() error {
	for t := range w.unsettled {
		if err := t.settle(); err != nil {
			return err
		}
	}
	return nil
}

// Close discards the files that are not published.
func (w *Writer) Close() {
	_ = w.encoding.Wait() // whoever closes has given these rows up
	for f := range w.open {
		if f.out != nil {
			f.out.draft.Close()
		}
	}
}

// WriteRows publishes one file of at least one row. It copies each row at once.
func WriteRows(ctx context.Context, store Store, path string, columns []change.Column, rows iter.Seq[change.Row]) (_ *File, err error) {
	const groupBytes = rowGroupBytes / Transfers
	w, f := NewWriter(), &File{Path: path, draft: draft{store: store, columns: columns}}
	defer w.Close()
	w.open[f] = true
	group := &rowGroup{vectors: make([]vector, len(columns))}
	for row := range rows {
		if group.size >= groupBytes {
			if err := w.encode(ctx, f, group, false); err != nil {
				return nil, err
			}
		}
		for i := range columns {
			group.size += group.vectors[i].add(&columns[i], i, []change.Row{row})
		}
		f.Rows++
	}
	return f, w.encode(ctx, f, group, true)
}

package lake

import (
	"cmp"
	"context"
	"slices"

	"millrace/internal/change"
)

const (
	// Files under smallBytes are merged, once a partition has fewestMerged to merge.
	smallBytes, fewestMerged = 16 << 20, 8
	// roundBytes bounds the live data that one compaction rewrites, and so the time
	// for which it holds up the stream.
	roundBytes = 128 << 20
)

func (f *File) liveBytes() int64 {
	return 1 + int64(float64(f.Size)*float64(f.Live())/float64(max(f.Rows, 1)))
}

// wasteful lists the files that are small or half deleted, and worth rewriting now.
func (t *Table) wasteful() (chosen []*File) {
	small := map[string][]*File{}
	for _, f := range t.Files() {
		if f.Size >= smallBytes/16 && 2*f.Live() <= int64(f.Rows) {
			chosen = append(chosen, f)
		} else if f.Size < smallBytes {
			small[f.Partition] = append(small[f.Partition], f)
		}
	}
	for _, files := range small {
		slices.SortFunc(files, func(a, b *File) int { return cmp.Compare(b.liveBytes(), a.liveBytes()) })
		sizes := make([]int64, len(files))
		for i, f := range files {
			sizes[i] = f.liveBytes()
		}
		if tail := files[mergeFrom(sizes):]; len(tail) >= fewestMerged {
			chosen = append(chosen, tail...)
		}
	}
	return chosen
}

// Compact rewrites the live rows of wasteful files, and reports whether there were
// any. It takes whole files, and must be all that its commit holds.
func (t *Table) Compact(ctx context.Context) (bool, error) {
	if t.Opaque != nil || t.Unreadable != nil {
		return false, nil
	}
	var total int64
	for _, f := range t.wasteful() {
		if total >= roundBytes || t.writer.full() {
			break
		}
		total += f.liveBytes()
		if err := t.rewrite(ctx, f); err != nil {
			return false, err
		}
		f.replaced = true
	}
	return total > 0, t.writer.Flush(ctx)
}

func (t *Table) rewrite(ctx context.Context, f *File) error {
	rows := f.LiveRows()
	f.Kill(rows)
	return t.read(ctx, f, t.Schema, rows, func(batch *change.Batch) error { return t.Append(ctx, batch) })
}

// Scrub rewrites every file that has deleted rows, so that the table needs no file
// which holds one.
func (t *Table) Scrub(ctx context.Context) error {
	if t.Opaque != nil {
		return t.Opaque
	}
	if err := t.writer.Flush(ctx); err != nil {
		return err
	}
	for _, f := range t.Files() {
		if !f.Deleted.IsEmpty() {
			if err := t.rewrite(ctx, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// Append adds stored rows that are known to replace none.
func (t *Table) Append(ctx context.Context, batch *change.Batch) error {
	for _, c := range batch.Changes {
		if err := t.append(ctx, c.After, nil); err != nil {
			return err
		}
	}
	return t.drain(ctx)
}

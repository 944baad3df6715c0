package lake

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"slices"

	"millrace/internal/change"
)

// index finds a table's rows by the values of some columns. It only ever gains
// entries: one counts while its file is in the table and its row is not deleted, so
// no delete or compaction, ours or another engine's, can make it wrong.
//
// Changes wait as steps, and are settled together in the order of their digests,
// which reads each run once from front to back.
type index struct {
	columns []int
	// loose indexes give one digest to texts that some collation finds equal.
	loose bool
	runs  []*run // the oldest first
	steps []step
}

type action uint8

const (
	add       action = iota // a row, beside others with its digest
	put                     // a row, in place of the others unless one has a greater version
	removeAll               // the rows of no greater version
	removeOne
	removeOld // one row that was not written since the last commit
)

type step struct {
	entry
	order  uint32
	action action
}

// maxSteps bounds the steps that wait in all tables, at 40 bytes each.
const maxSteps = 400_000

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (t *Table) digest(x *index, row change.Row) digest {
	if x.loose {
		t.key = appendLoose(t.key[:0], t.Schema, x.columns, row)
	} else {
		t.key = row.AppendKey(t.key[:0], x.columns)
	}
	return digest{maphash.Bytes(seeds[0], t.key), maphash.Bytes(seeds[1], t.key)}
}

func (t *Table) queue(x *index, do action, row change.Row, at place) {
	e := entry{digest: t.digest(x, row), place: at}
	if t.Version >= 0 {
		switch v := row[t.Version]; {
		case !v.IsNull():
			e.version = v.Int()
		case do == removeAll:
			e.version = math.MaxInt64
		default:
			e.version = math.MinInt64
		}
	}
	if len(x.steps) == 0 {
		t.writer.unsettled[t] = true
	}
	x.steps = append(x.steps, step{e, uint32(len(x.steps)), do})
	t.writer.steps++
}

// relieve keeps the waiting steps within their budget.
func (w *Writer) relieve() error {
	if w.steps < maxSteps {
		return nil
	}
	return w.settle()
}

// indexOn returns the index of those columns, which it builds from the files on first use.
func (t *Table) indexOn(ctx context.Context, columns []int, loose bool) (*index, error) {
	for _, x := range t.indexes {
		if x.loose == loose && slices.Equal(x.columns, columns) {
			return x, nil
		}
	}
	if err := t.drain(ctx); err != nil {
		return nil, err
	}
	x := &index{columns: columns, loose: loose}
	t.indexes = append(t.indexes, x)
	for _, f := range t.Files() {
		if err := t.queueRows(ctx, x, add, f, f.LiveRows()); err != nil {
			return nil, err
		}
	}
	return x, t.settle()
}

// queueRows queues a step for some rows of a file, of which it reads only the key.
func (t *Table) queueRows(ctx context.Context, x *index, do action, f *File, rows *Positions) error {
	places := x.columns
	if t.Version >= 0 && !slices.Contains(places, t.Version) {
		places = append(slices.Clone(places), t.Version)
	}
	narrow, row := &change.Schema{}, make(change.Row, len(t.Schema.Columns))
	for _, at := range places {
		narrow.Columns = append(narrow.Columns, t.Schema.Columns[at])
	}
	return t.read(ctx, f, narrow, rows, func(batch *change.Batch) error {
		for _, c := range batch.Changes {
			for i, at := range places {
				row[at] = c.After[i]
			}
			t.queue(x, do, row, place{f.number, uint32(c.Offset)})
		}
		return t.writer.relieve()
	})
}

// lookUp yields the live rows of a digest, newest first, until yield returns false.
func (t *Table) lookUp(x *index, d digest, yield func(entry) bool) error {
	more := true
	for i := len(x.runs) - 1; i >= 0 && more; i-- {
		err := x.runs[i].find(d, func(e entry) bool {
			more = !t.alive(e.place) || yield(e)
			return more
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) settle() error {
	delete(t.writer.unsettled, t)
	for _, x := range t.indexes {
		if len(x.steps) > 0 {
			if err := t.settleIndex(x); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Table) settleIndex(x *index) error {
	steps := sortSteps(x.steps)
	x.steps, t.writer.steps = nil, t.writer.steps-len(steps)
	added, err := t.writer.newRun(len(steps))
	if err != nil {
		return err
	}
	var rows []entry
	for len(steps) > 0 && err == nil {
		n := 1
		for n < len(steps) && steps[n].digest == steps[0].digest {
			n++
		}
		rows, err = t.play(x, steps[:n], rows[:0])
		for i := range steps[:n] {
			if s := &steps[i]; s.action <= put && err == nil && t.alive(s.place) {
				err = added.add(&s.entry)
			}
		}
		steps = steps[n:]
	}
	if x.runs = append(x.runs, added); err != nil {
		return err
	}
	if err := added.seal(); err != nil {
		return err
	}
	return t.mergeRuns(x)
}

// sortSteps orders steps by digest, and those of one digest by age. Digests are
// uniform, so their first bits do nearly all of the work.
func sortSteps(steps []step) []step {
	before := func(a, b step) int { return cmp.Or(a.compare(b.digest), cmp.Compare(a.order, b.order)) }
	const bits = 14
	if len(steps) < 1<<bits {
		slices.SortFunc(steps, before)
		return steps
	}
	ends, sorted := make([]int, 1<<bits+1), make([]step, len(steps))
	for i := range steps {
		ends[steps[i].hi>>(64-bits)+1]++
	}
	for i := range 1 << bits {
		ends[i+1] += ends[i]
	}
	for i := range steps {
		next := &ends[steps[i].hi>>(64-bits)]
		sorted[*next] = steps[i]
		*next++
	}
	start := 0
	for _, end := range ends[:1<<bits] {
		slices.SortFunc(sorted[start:end], before)
		start = end
	}
	return sorted
}

// play carries out the steps of one digest. rows is memory to use again.
func (t *Table) play(x *index, steps []step, rows []entry) ([]entry, error) {
	needed := 0 // a keyless table may hold one row millions of times
	for i := range steps {
		if steps[i].action == removeOne {
			needed++
		} else if steps[i].action != add {
			needed = math.MaxInt32
		}
	}
	if needed == 0 {
		return rows, nil
	}
	err := t.lookUp(x, steps[0].digest, func(e entry) bool {
		rows = append(rows, e)
		return len(rows) < needed
	})
	for i := range steps {
		s := &steps[i]
		switch s.action {
		case add:
			rows = append(rows, s.entry)
		case removeOne:
			if last := len(rows) - 1; last >= 0 {
				t.kill(rows[last].place)
				rows = rows[:last]
			}
		case removeOld:
			if at := slices.IndexFunc(rows, func(e entry) bool { return !t.files[e.file].Fresh && e.version <= s.version }); at >= 0 {
				t.kill(rows[at].place)
				rows = slices.Delete(rows, at, at+1)
			}
		case put, removeAll:
			rows = slices.DeleteFunc(rows, func(e entry) bool {
				if e.version <= s.version && e.place != s.place {
					t.kill(e.place)
				}
				return e.version <= s.version
			})
			if s.action == put && len(rows) > 0 {
				t.kill(s.place)
			} else if s.action == put {
				rows = append(rows, s.entry)
			}
		}
	}
	return rows, err
}

func (t *Table) mergeRuns(x *index) error {
	sizes := make([]int64, len(x.runs))
	for i, r := range x.runs {
		sizes[i] = int64(r.count) + 1
	}
	from, most := mergeFrom(sizes), 0
	if from == len(sizes) {
		return nil
	}
	for _, r := range x.runs[from:] {
		most += r.count
	}
	merged, err := t.writer.newRun(most)
	if err != nil {
		return err
	}
	err = merged.merge(x.runs[from:], t.alive)
	t.writer.discard(x.runs[from:]...)
	x.runs = append(slices.Delete(x.runs, from, len(x.runs)), merged)
	return err
}

// dropIndexes frees the indexes, with any steps that wait in them.
func (t *Table) dropIndexes() {
	for _, x := range t.indexes {
		t.writer.steps -= len(x.steps)
		t.writer.discard(x.runs...)
	}
	t.indexes, t.remover = nil, nil
	delete(t.writer.unsettled, t)
}

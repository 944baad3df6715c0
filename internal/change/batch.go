package change

import (
	"sync"
	"time"
	"unsafe"

	"millrace/checkpoint"
)

// Batch is a run of changes in source order, or one DDL, with the memory of its
// rows. One goroutine owns a batch at a time.
type Batch struct {
	Changes  []Change
	Rejected []Rejected
	// DDL, if set, is all that the batch holds, and lies between transactions.
	DDL *DDL
	// Stream names where the changes were read: a binlog file, a partition.
	Stream string
	// Marks are the checkpoint entries that hold once this batch and all before
	// it are written.
	Marks checkpoint.Entries
	// Partial says that the batch ends inside a source transaction, so no commit
	// may follow it.
	Partial  bool
	Progress Progress

	values slab[Value]
	bytes  slab[byte]
	held   int
}

// Progress is where the source stood when it cut a batch.
type Progress struct {
	// Lag is how far the batch's end was behind the source's head, as the time of
	// the oldest unread event. It is zero when there was nothing left to read.
	Lag time.Time
	// Backlog counts the unread records, for a source that knows.
	Backlog int64
	// Copy is set on the batches of a table's copy.
	Copy *CopyProgress
}

// CopyProgress counts the rows copied so far against the server's estimate.
type CopyProgress struct {
	Table          TableName
	Rows, Estimate int64
	Done           bool
}

// BatchBytes is the Size at which a source cuts a batch: large enough to hide
// the cost of a hand-over, and small enough to stay in a core's cache.
const BatchBytes = 512 << 10

var batches = sync.Pool{New: func() any { return new(Batch) }}

// NewBatch returns an empty batch, on recycled memory where there is some.
func NewBatch() *Batch {
	b, _ := batches.Get().(*Batch)
	return b
}

// Release recycles the batch. No row or value of it may be used afterwards.
func (b *Batch) Release() {
	clear(b.Changes)
	b.values.reset(true)
	b.bytes.reset(false)
	*b = Batch{Changes: b.Changes[:0], values: b.values, bytes: b.bytes}
	batches.Put(b)
}

// NewRow returns a row of NULLs that the batch owns.
func (b *Batch) NewRow(columns int) Row { return b.values.take(columns) }

// Alloc returns n bytes, of any content, that the batch owns.
func (b *Batch) Alloc(n int) []byte { return b.bytes.take(n) }

// CopyBytes returns a value that holds the batch's own copy of data.
func (b *Batch) CopyBytes(data []byte) Value {
	owned := b.Alloc(len(data))
	copy(owned, data)
	return BytesValue(owned)
}

// CopyRow returns the batch's own copy of a row, or nil for nil.
func (b *Batch) CopyRow(row Row) Row {
	if row == nil {
		return nil
	}
	owned := b.NewRow(len(row))
	for i, v := range row {
		if v.Kind() == KindBytes {
			v = b.CopyBytes(v.Bytes())
		}
		owned[i] = v
	}
	return owned
}

// Hold counts n bytes that the batch's values keep alive outside its own memory.
func (b *Batch) Hold(n int) { b.held += n }

// Size is the memory that the batch keeps alive, in bytes.
func (b *Batch) Size() int {
	return b.held + b.bytes.taken + b.values.taken*int(unsafe.Sizeof(Value{})) + len(b.Changes)*int(unsafe.Sizeof(Change{}))
}

// Footprint is Size with the recycled memory that the batch holds unused.
func (b *Batch) Footprint() int {
	spare := len(b.values.blocks) - b.values.used + len(b.bytes.blocks) - b.bytes.used
	return b.Size() + (spare+2)*blockBytes + (cap(b.Changes)-len(b.Changes))*int(unsafe.Sizeof(Change{}))
}

// Mark sets a checkpoint entry. An empty value removes the entry.
func (b *Batch) Mark(key, value string) {
	if b.Marks == nil {
		b.Marks = checkpoint.Entries{}
	}
	b.Marks[key] = value
}

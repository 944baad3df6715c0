package lake

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"os"
	"slices"

	"millrace/internal/fault"
)

// digest stands for the values of a key. It has 128 bits and a secret seed, so two
// keys that share one are far less likely than an undetected fault of the hardware.
type digest struct{ hi, lo uint64 }

func (d digest) compare(e digest) int {
	if d.hi != e.hi {
		return cmp.Compare(d.hi, e.hi)
	}
	return cmp.Compare(d.lo, e.lo)
}

// place is a row of a table's numbered file.
type place struct{ file, row uint32 }

type entry struct {
	digest
	place
	version int64
}

const (
	entryBytes   = 32
	blockEntries = 64
	// memoryEntries is the size up to which a run needs no file.
	memoryEntries = 512
	// maxFilterBytes bounds all filters together. Further runs do without.
	maxFilterBytes = 64 << 20
)

func (e *entry) append(to []byte) []byte {
	order := binary.LittleEndian
	to = order.AppendUint64(order.AppendUint64(to, e.hi), e.lo)
	return order.AppendUint64(order.AppendUint32(order.AppendUint32(to, e.file), e.row), uint64(e.version))
}

func decodeEntry(b []byte) entry {
	order := binary.LittleEndian
	return entry{digest{order.Uint64(b), order.Uint64(b[8:])}, place{order.Uint32(b[16:]), order.Uint32(b[20:])}, int64(order.Uint64(b[24:]))}
}

// run is entries in the order of their digests, in an unnamed temporary file. It
// never changes once it is sealed.
type run struct {
	data   io.ReaderAt
	count  int
	fences []uint64 // the first digest of each block
	filter []uint64 // a Bloom filter of one word for each digest, or nil

	file    *os.File
	pending []byte // while it is written
	block   []byte // the one read last
	blockAt int
}

// newRun starts a run of at most so many entries.
func (w *Writer) newRun(most int) (r *run, err error) {
	r = &run{blockAt: -1}
	if most > memoryEntries {
		if r.file, err = spool(); err != nil {
			return nil, err
		}
	}
	if words := most/6 + 1; w.filterBytes+8*words <= maxFilterBytes {
		r.filter, w.filterBytes = make([]uint64, words), w.filterBytes+8*words
	}
	return r, nil
}

func (w *Writer) discard(runs ...*run) {
	for _, r := range runs {
		if w.filterBytes -= 8 * len(r.filter); r.file != nil {
			r.file.Close()
		}
	}
}

func (r *run) filterBits(d digest) (word *uint64, mask uint64) {
	at, _ := bits.Mul64(d.hi, uint64(len(r.filter)))
	return &r.filter[at], 1<<(d.lo&63) | 1<<(d.lo>>6&63) | 1<<(d.lo>>12&63) | 1<<(d.lo>>18&63) | 1<<(d.lo>>24&63)
}

func (r *run) add(e *entry) error {
	if r.count%blockEntries == 0 {
		r.fences = append(r.fences, e.hi)
	}
	if r.filter != nil {
		word, mask := r.filterBits(e.digest)
		*word |= mask
	}
	if r.count, r.pending = r.count+1, e.append(r.pending); len(r.pending) < 256<<10 {
		return nil
	}
	return r.spill()
}

func (r *run) spill() error {
	_, err := r.file.Write(r.pending)
	r.pending = r.pending[:0]
	return indexError(err)
}

func (r *run) seal() (err error) {
	if r.data = bytes.NewReader(r.pending); r.file != nil {
		r.data, err = r.file, r.spill()
	}
	r.pending = nil
	return err
}

func indexError(err error) error {
	if err == nil {
		return nil
	}
	return fault.Fix(fmt.Errorf("the key index: %w", err), "free some space in TMPDIR, or set it to a larger disk")
}

// find yields the entries of a digest until yield returns false.
func (r *run) find(d digest, yield func(entry) bool) error {
	if r.filter != nil {
		if word, mask := r.filterBits(d); *word&mask != mask {
			return nil
		}
	}
	after, _ := slices.BinarySearch(r.fences, d.hi)
	for at := max(after-1, 0); at < len(r.fences) && r.fences[at] <= d.hi; at++ {
		if r.blockAt != at {
			size := min(blockEntries, r.count-at*blockEntries) * entryBytes
			r.block, r.blockAt = slices.Grow(r.block[:0], size)[:size], at
			if _, err := r.data.ReadAt(r.block, int64(at)*blockEntries*entryBytes); err != nil {
				return indexError(err)
			}
		}
		for b := r.block; len(b) > 0; b = b[entryBytes:] {
			if binary.LittleEndian.Uint64(b) == d.hi {
				if e := decodeEntry(b); e.lo == d.lo && !yield(e) {
					return nil
				}
			}
		}
	}
	return nil
}

// merge fills a run with the entries of others that are to be kept.
func (r *run) merge(from []*run, keep func(place) bool) error {
	type cursor struct {
		in   *bufio.Reader
		left int
		entry
	}
	var buffer [entryBytes]byte
	advance := func(c *cursor) error {
		_, err := io.ReadFull(c.in, buffer[:])
		c.entry, c.left = decodeEntry(buffer[:]), c.left-1
		return indexError(err)
	}
	var cursors []*cursor
	for _, source := range from {
		if size := source.count * entryBytes; size > 0 {
			c := &cursor{in: bufio.NewReaderSize(io.NewSectionReader(source.data, 0, int64(size)), min(size, 128<<10)), left: source.count}
			if err := advance(c); err != nil {
				return err
			}
			cursors = append(cursors, c)
		}
	}
	for len(cursors) > 0 {
		least := 0
		for i, c := range cursors {
			if c.compare(cursors[least].digest) < 0 {
				least = i
			}
		}
		c := cursors[least]
		if keep(c.place) {
			if err := r.add(&c.entry); err != nil {
				return err
			}
		}
		if c.left == 0 {
			cursors = slices.Delete(cursors, least, least+1)
		} else if err := advance(c); err != nil {
			return err
		}
	}
	return r.seal()
}

// mergeFrom returns where the tail of sizes begins that is worth merging, or
// len(sizes). An item is merged once those after it are three times as large, so
// both the number of items and the times that each is rewritten grow by the logarithm.
func mergeFrom(sizes []int64) int {
	from, tail := len(sizes), int64(0)
	for i, size := range slices.Backward(sizes) {
		if tail > 0 && tail >= 3*size {
			from = i
		}
		tail += size
	}
	return from
}

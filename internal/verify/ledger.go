package verify

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"strings"

	"millrace/internal/fault"
)

// side is where a row was seen.
type side byte

const (
	inTarget side = iota
	inSource
	inFlight // in an event that the target had not had
)

type entry struct {
	side   side
	table  int
	key    []byte
	digest uint64
}

// books is how many files the entries are spread over. Each must fit in memory: at
// a billion rows it holds some 100 MB.
const books = 256

// ledger keeps the entries of a pass on disk, so that the two sides may come in any
// order. Equal keys go to the same book.
type ledger struct {
	dir   string
	books [books]*book
	seed  maphash.Seed
	err   error
}

type book struct {
	file *os.File
	*bufio.Writer
}

func newLedger() (*ledger, error) {
	dir, err := os.MkdirTemp("", "millrace-verify-")
	return &ledger{dir: dir, seed: maphash.MakeSeed()}, explainDisk(err)
}

func explainDisk(err error) error {
	if err == nil {
		return nil
	}
	return fault.Fix(err, "point TMPDIR at a folder with room for about 60 bytes a row")
}

func (l *ledger) close() {
	for _, b := range l.books {
		if b != nil {
			_ = b.file.Close()
		}
	}
	_ = os.RemoveAll(l.dir)
}

func (l *ledger) add(e entry) {
	b := &l.books[maphash.Bytes(l.seed, e.key)%books]
	if *b == nil {
		file, err := os.CreateTemp(l.dir, "")
		if err != nil {
			l.err = explainDisk(err)
			return
		}
		*b = &book{file, bufio.NewWriterSize(file, 32<<10)}
	}
	record := binary.LittleEndian.AppendUint64(append((*b).AvailableBuffer(), byte(e.side)), e.digest)
	record = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(record, uint32(len(e.key)+4)), uint32(e.table))
	if _, err := (*b).Write(append(record, e.key...)); err != nil {
		l.err = explainDisk(err)
	}
}

// account is all that was entered under one key.
type account struct {
	digests [inFlight]uint64
	counts  [inFlight + 1]int32
}

// balance finds the differences, and adds them to the tables' results.
func (l *ledger) balance(tables []*table) error {
	var data bytes.Buffer
	accounts := map[string]account{}
	for _, b := range l.books {
		if b == nil {
			continue
		}
		data.Reset()
		err := b.Flush()
		if err == nil {
			_, err = data.ReadFrom(io.NewSectionReader(b.file, 0, 1<<62))
		}
		if err != nil {
			return explainDisk(err)
		}
		clear(accounts)
		for rest := data.String(); len(rest) > 0; {
			const header = 1 + 8 + 4
			side, digest := side(rest[0]), binary.LittleEndian.Uint64([]byte(rest[1:9]))
			end := header + int(binary.LittleEndian.Uint32([]byte(rest[9:header])))
			a := accounts[rest[header:end]]
			if a.counts[side]++; side != inFlight {
				a.digests[side] = digest
			}
			accounts[rest[header:end]], rest = a, rest[end:]
		}
		for key, a := range accounts {
			tables[binary.LittleEndian.Uint32([]byte(key[:4]))].judge(key[4:], a)
		}
	}
	for _, t := range tables {
		slices.SortFunc(t.Differences, func(a, b Difference) int {
			return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), strings.Compare(a.Key, b.Key), strings.Compare(string(a.Kind), string(b.Kind)))
		})
	}
	return nil
}

func (t *table) judge(key string, a account) {
	target, source := a.counts[inTarget], a.counts[inSource]
	if len(t.schema.Key) > 0 { // a key may be read twice
		target, source = min(target, 1), min(source, 1)
	}
	kind, rows := Changed, int64(1)
	switch {
	case a.counts[inFlight] > 0 || target == source && a.digests[inTarget] == a.digests[inSource]:
		return
	case target < source:
		kind, rows = Missing, int64(source-target)
	case target > source:
		kind, rows = Extra, int64(target-source)
	}
	if t.Differing += rows; len(t.Differences) < listed {
		t.Differences = append(t.Differences, Difference{t.describe([]byte(key)), kind, fmt.Sprint(key, kind, a.digests)})
	}
}

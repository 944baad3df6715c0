// Package dirty sets rejected records aside in a folder, one private file each.
// A file is named for its content, so a record that is read again after a crash
// is stored, and counted, once.
package dirty

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"millrace/internal/change"
	"millrace/internal/durable"
	"millrace/internal/fault"
)

// Config is the `dirty` section.
type Config struct {
	Limit Limit  `yaml:"limit,required"`
	To    string `yaml:"to,required,path"`
}

// Validate checks that the place is a folder.
func (c *Config) Validate() error {
	if c.To == "" || strings.Contains(c.To, "://") {
		return fault.Fix(errors.New("`to` is not a local folder"), "give one, such as ./dirty")
	}
	return nil
}

// Limit is the most records that the folder may hold.
type Limit int64

// UnmarshalText reads a count or "unlimited".
func (l *Limit) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if string(text) == "unlimited" {
		n = math.MaxInt64
	} else if err != nil || n < 0 {
		return fault.Fix(fmt.Errorf("%q is not a limit", text), "write a number of records, or unlimited")
	}
	*l = Limit(n)
	return nil
}

// format is the version of a record's file.
const format = 1

type record struct {
	Format int            `json:"format"`
	Stream string         `json:"stream"`
	Offset int64          `json:"offset"`
	Time   int64          `json:"time"`
	Reason string         `json:"reason"`
	Op     string         `json:"op"`
	Before []*cell        `json:"before,omitempty"`
	After  []*cell        `json:"after,omitempty"`
	Schema *change.Schema `json:"schema"`
}

// cell is a value as text, or in base64 where that is not UTF-8. NULL is nil.
type cell struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
}

func cells(schema *change.Schema, row change.Row) []*cell {
	out := make([]*cell, len(row))
	for i, v := range row {
		if v.IsNull() {
			continue
		}
		if text := schema.Columns[i].AppendText(nil, v); utf8.Valid(text) {
			out[i] = &cell{Text: new(string(text))}
		} else {
			out[i] = &cell{Base64: text}
		}
	}
	return out
}

// writers is how many files are flushed at once, so that they share the disk's wait.
const writers = 16

// Store is one pipeline's folder. It is used from one goroutine.
type Store struct {
	folder string
	limit  Limit
	count  Limit // below zero until the folder is read
}

// New returns the store in the pipeline's own subfolder, which it makes when needed.
func New(pipeline string, config Config) *Store {
	return &Store{filepath.Join(config.To, pipeline), config.Limit, -1}
}

// Keep stores the batch's rejected records, and fails at the first past the limit.
func (s *Store) Keep(batch *change.Batch) error {
	var pending errgroup.Group
	pending.SetLimit(writers)
	refusal := s.start(batch, &pending)
	if err := pending.Wait(); err != nil {
		s.count = -1
		return folderError(err)
	}
	return refusal
}

// Sync has nothing left to do: Keep returns once its records are durable.
func (*Store) Sync() error { return nil }

func folderError(err error) error {
	return fault.Fix(fmt.Errorf("a dirty record cannot be set aside: %w", err), "check that `dirty.to` is a folder that this user may write, with free space")
}

func (s *Store) start(batch *change.Batch, pending *errgroup.Group) error {
	twins := map[[sha256.Size]byte]int{} // one event of a keyless table can hold equal rows
	for _, rejected := range batch.Rejected {
		c := rejected.Change
		r := record{format, batch.Stream, c.Offset, c.Time, rejected.Reason.Error(), c.Op.String(), cells(c.Schema, c.Before), cells(c.Schema, c.After), c.Schema}
		id := r.identity()
		path := filepath.Join(s.folder, fmt.Sprintf("%x-%d.json", id[:16], twins[id]))
		twins[id]++
		if _, err := os.Stat(path); err == nil {
			continue
		}
		if s.count < 0 {
			if err := s.recount(); err != nil {
				return folderError(err)
			}
		}
		if s.count >= s.limit {
			return fault.Fix(fmt.Errorf("the limit of %d dirty records is reached at %s, offset %d: %w", s.limit, batch.Stream, c.Offset, rejected.Reason),
				"raise `dirty.limit`, or deal with the files in %s and remove them; the next run resumes before this record", s.folder)
		}
		s.count++
		pending.Go(func() error { return write(path, r) })
	}
	return nil
}

// identity is the same each time that the source gives the record.
func (r record) identity() [sha256.Size]byte {
	r.Format, r.Reason, r.Schema = 0, "", &change.Schema{Table: r.Schema.Table}
	if r.Op == change.Copy.String() { // a second copy reads it at another position
		r.Stream, r.Offset, r.Time = "", 0, 0
	}
	text, _ := json.Marshal(r) // plain structs always encode
	return sha256.Sum256(text)
}

func (s *Store) recount() error {
	entries, err := os.ReadDir(s.folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.count = 0
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			s.count++
		}
	}
	return nil
}

func write(path string, r record) error {
	file, err := durable.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := json.NewEncoder(file).Encode(r); err != nil {
		return err
	}
	return file.Publish(false)
}

// Package lake holds what the lake formats share: an object store, Parquet files, the
// mapping of values, and a table that applies changes by marking rows as deleted.
package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"millrace/internal/fault"
	"millrace/sink"
)

// Config is the settings that every lake sink has.
type Config struct {
	Warehouse   string        `yaml:"warehouse,path"`
	S3          S3Config      `yaml:"s3"`
	CommitEvery time.Duration `yaml:"commit_every"`
}

const defaultCommitEvery = 10 * time.Second

// Pace asks for a commit on the timer, or once the writer, if any, is full.
func (c *Config) Pace(w *Writer) sink.Pace {
	pace := sink.Pace{Full: w != nil && w.full(), Every: c.CommitEvery}
	if pace.Every == 0 {
		pace.Every = defaultCommitEvery
	}
	return pace
}

// Store holds files under full paths or URLs. A file appears whole or not at all.
type Store interface {
	// Open returns a file's content. The error for a missing one is fs.ErrNotExist.
	Open(ctx context.Context, path string) (*os.File, error)
	// Ranges opens a large file, of which only parts will be read.
	Ranges(ctx context.Context, path string) (Ranges, error)
	// List returns the files directly in a folder, which need not exist.
	List(ctx context.Context, folder string) ([]Entry, error)
	// Draft starts a file that nobody sees before it is published.
	Draft(path string) (Draft, error)
	// Remove succeeds if the file is already gone.
	Remove(ctx context.Context, path string) error
}

// Ranges reads parts of a file.
type Ranges interface {
	io.ReaderAt
	io.Closer
}

// Entry is a file in a folder.
type Entry struct {
	Name     string
	Modified time.Time
}

// Draft is a file being written. Close discards it unless it was published.
type Draft interface {
	io.WriteCloser
	// Publish makes the file durable and visible. If exclusive, it fails with
	// fs.ErrExist where a file is already there.
	Publish(ctx context.Context, exclusive bool) error
}

// Open returns the warehouse's store, and its location as an absolute path or URL.
func (c *Config) Open(ctx context.Context) (store Store, location string, err error) {
	if c.Warehouse == "" {
		return nil, "", fault.Invalid(fault.Fix(errors.New("`warehouse` is empty"), giveWarehouse))
	}
	if store, err = c.S3.StoreAt(ctx, c.Warehouse); store == (Folder{}) {
		location, err = filepath.Abs(strings.TrimPrefix(c.Warehouse, "file://"))
		return store, location, err
	}
	return store, strings.TrimRight(c.Warehouse, "/"), err
}

const giveWarehouse = "give a folder, s3://bucket/path or oss://bucket/path"

// StoreAt returns the store that holds a path or URL.
func (c S3Config) StoreAt(ctx context.Context, location string) (Store, error) {
	switch scheme, rest, isURL := strings.Cut(location, "://"); {
	case !isURL, scheme == "file":
		return Folder{}, nil
	case (scheme == "s3" || scheme == "s3a") && rest != "":
		return c.open(ctx, false)
	case scheme == "oss" && rest != "":
		return c.openOSS(ctx)
	}
	return nil, fault.Invalid(fault.Fix(fmt.Errorf("the location %q is not supported", location), giveWarehouse))
}

// ReadFile returns the content of a small file.
func ReadFile(ctx context.Context, store Store, path string) ([]byte, error) {
	file, err := store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// WriteFile publishes a small file.
func WriteFile(ctx context.Context, store Store, path string, content []byte, exclusive bool) error {
	draft, err := store.Draft(path)
	if err != nil {
		return err
	}
	defer draft.Close()
	if _, err := draft.Write(content); err != nil {
		return err
	}
	return draft.Publish(ctx, exclusive)
}

// Probe checks, with a file that it removes, that the store can be written and
// refuses to create a file twice. Commits rest on that.
func Probe(ctx context.Context, store Store, path string) error {
	if err := WriteFile(ctx, store, path, nil, true); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	defer store.Remove(ctx, path) //nolint:errcheck // an empty file may stay
	switch err := WriteFile(ctx, store, path, nil, true); {
	case err == nil:
		return fault.Fix(errors.New("the store overwrites a file that it should only create, so two commits could overwrite each other"),
			"use a store that has conditional writes (on OSS, a bucket without versioning), or set a `catalog`")
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	return nil
}

package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// stateProperty holds the checkpoint. A snapshot's summary would not do: other
// engines add snapshots without it, and expire those that have it.
const stateProperty = "millrace.state"

type state struct {
	Format   int    `json:"format"`
	Pipeline string `json:"pipeline"`
	Owner    string `json:"owner"`
	checkpoint.State
}

// with returns the state that a commit of the update stores.
func (s state) with(update checkpoint.Entries) state {
	entries := checkpoint.Entries{}
	maps.Copy(entries, s.Entries)
	entries.Apply(update)
	s.State = checkpoint.State{Version: s.Next(), Entries: entries}
	return s
}

// catalog is one table in a folder or bucket. Version N+1 is committed by creating
// its metadata file if it is absent, which makes a commit a compare-and-swap on
// the whole of version N. The version hint only speeds up the search.
type catalog struct {
	store               lake.Store
	name                change.TableName
	warehouse, location string

	version  int
	metadata table.Metadata // nil while there is no table
	state    state
}

func (c *catalog) path(version int) string {
	return fmt.Sprintf("%s/metadata/v%d.metadata.json", c.location, version)
}

func (c *catalog) hintPath() string { return c.location + "/metadata/version-hint.text" }

func (c *catalog) readHint(ctx context.Context) (int, error) {
	text, err := lake.ReadFile(ctx, c.store, c.hintPath())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	hint, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fault.Fix(fmt.Errorf("%s holds no version number", c.hintPath()), "write the N of the newest vN.metadata.json into it, or choose another table")
	}
	return hint, nil
}

// refresh loads the newest version.
func (c *catalog) refresh(ctx context.Context) error {
	hint, err := c.readHint(ctx)
	if err != nil {
		return err
	}
	var newest []byte
	version := max(c.version, hint-1)
	for ; ; version++ {
		text, err := lake.ReadFile(ctx, c.store, c.path(version+1))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		newest = text
	}
	switch {
	case version < hint:
		return fault.Fix(fmt.Errorf("%s is missing", c.path(hint)), "restore it, or choose another table")
	case newest == nil && hint < c.version:
		return c.checkPresent(ctx)
	case newest == nil:
		return nil
	}
	return c.adopt(version, newest)
}

func (c *catalog) checkPresent(ctx context.Context) error {
	_, err := lake.ReadFile(ctx, c.store, c.path(c.version))
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Fix(fmt.Errorf("the table %s was removed while in use", c.name), "start the pipeline again to build it anew")
	}
	return err
}

func (c *catalog) adopt(version int, text []byte) error {
	metadata, err := table.ParseMetadataBytes(text)
	if err != nil {
		return fault.Fix(fmt.Errorf("%s: %w", c.path(version), err), "restore the file, or choose another table")
	}
	if !sameLocation(metadata.Location(), c.location) {
		return fault.Fix(fmt.Errorf("the table in %s was made at %s, and refers to its files there", c.location, metadata.Location()),
			"reach the warehouse by its first path, or choose another table")
	}
	var stored state
	if entry, ok := metadata.Properties()[stateProperty]; ok {
		if stored, err = checkpoint.Decode[state](stateProperty, entry); err != nil {
			return err
		}
	}
	c.version, c.metadata, c.state = version, metadata, stored
	return checkpoint.CheckFormat(stored.Format)
}

func sameLocation(a, b string) bool {
	plain := func(location string) string {
		for _, scheme := range []string{"file:", "s3:", "s3a:"} {
			location = strings.TrimPrefix(location, scheme)
		}
		return path.Clean(location)
	}
	return plain(a) == plain(b)
}

// edit is what a commit changes.
type edit struct {
	state    state
	metadata table.Metadata // if set, it stands in for the current version's
	added    []iceberg.DataFile
}

// maxRaces bounds the attempts of a commit that others keep overtaking.
const maxRaces = 20

// commit stores the edit that prepare makes from the current version. When another
// version comes first, prepare is asked again, and must see from the state whether
// that was a rival, a foreign engine or this very commit with its reply lost. No
// file is removed after a failure, because the commit may have landed.
func (c *catalog) commit(ctx context.Context, prepare func() (edit, error)) error {
	for range maxRaces {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		e, err := prepare()
		if err != nil {
			return err
		}
		text, err := c.render(ctx, e)
		if err != nil {
			return fmt.Errorf("table %s: %w", c.name, err)
		}
		switch err := lake.WriteFile(ctx, c.store, c.path(c.version+1), text, true); {
		case err == nil:
			if err := c.adopt(c.version+1, text); err != nil {
				return err
			}
			return c.writeHint(ctx)
		case !errors.Is(err, fs.ErrExist):
			return err
		}
	}
	return checkpoint.ErrStale
}

// writeHint points readers at the newest version. A process that was paused here
// may overwrite a later hint, so each looks ahead again after writing.
func (c *catalog) writeHint(ctx context.Context) error {
	for written := 0; written != c.version; {
		written = c.version
		if hint, err := c.readHint(ctx); err != nil || hint >= written {
			return err
		}
		if err := lake.WriteFile(ctx, c.store, c.hintPath(), []byte(strconv.Itoa(written)), false); err != nil {
			return err
		}
		if err := c.refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}

// render writes the edit's manifests and returns the next metadata file. It stages
// a transaction and never commits it, which keeps the library's retries out.
func (c *catalog) render(ctx context.Context, e edit) ([]byte, error) {
	base, previous := e.metadata, ""
	if base == nil {
		base = c.metadata
	}
	if c.version > 0 {
		previous = c.path(c.version)
	}
	updates := []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{stateProperty: checkpoint.Encode(e.state)})}
	if len(e.added) > 0 {
		tx := c.open(base).NewTransaction()
		if err := tx.NewRowDelta(nil).AddRows(e.added...).Commit(ctx); err != nil {
			return nil, err
		}
		staged, err := tx.TableCommit()
		if err != nil {
			return nil, err
		}
		updates = append(updates, staged.Updates...)
	}
	next, err := table.UpdateTableMetadata(base, updates, previous)
	if err != nil {
		return nil, err
	}
	return json.Marshal(next)
}

func (c *catalog) open(metadata table.Metadata) *table.Table {
	files := func(ctx context.Context) (icebergio.IO, error) { return fileIO{ctx, c.store}, nil }
	return table.New([]string{c.name.Database, c.name.Name}, metadata, c.path(c.version), files, nil)
}

package dirty

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"millrace/internal/durable"
	"millrace/internal/fault"
)

// Folder is a Place on disk, made when it is needed. Each Put is one private file,
// which holds a JSON array with a document on each line.
type Folder string

func (f Folder) String() string { return string(f) }

// Put implements Place.
func (f Folder) Put(_ context.Context, _ []string, documents [][]byte) error {
	name := time.Now().UTC().Format("20060102T150405.000000-") + rand.Text()[:8] + ".json"
	return folderError(writeFile(filepath.Join(string(f), name), documents))
}

// Scan implements Place.
func (f Folder) Scan(_ context.Context, visit func(id string, document []byte) error) error {
	return f.eachFile(func(_ string, ids []string, documents [][]byte) error {
		for i, id := range ids {
			if err := visit(id, documents[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// Remove implements Place.
func (f Folder) Remove(_ context.Context, gone []string) error {
	gone = slices.Sorted(slices.Values(gone))
	return f.eachFile(func(path string, ids []string, documents [][]byte) error {
		var kept [][]byte
		for i, id := range ids {
			if _, found := slices.BinarySearch(gone, id); !found {
				kept = append(kept, documents[i])
			}
		}
		if len(kept) == len(ids) {
			return nil
		}
		// An emptied file is written too: that is durable, and a removal is not.
		err := writeFile(path, kept)
		if err == nil && len(kept) == 0 {
			err = os.Remove(path)
		}
		return folderError(err)
	})
}

func (f Folder) eachFile(visit func(path string, ids []string, documents [][]byte) error) error {
	entries, err := os.ReadDir(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return folderError(err)
	}
	for _, entry := range entries {
		path := filepath.Join(string(f), entry.Name())
		if filepath.Ext(path) != ".json" {
			continue
		}
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return folderError(err)
		}
		var raw []json.RawMessage
		err = json.Unmarshal(text, &raw)
		ids, documents := make([]string, len(raw)), make([][]byte, len(raw))
		for i := range raw {
			var head struct{ ID string }
			err = errors.Join(err, json.Unmarshal(raw[i], &head))
			ids[i], documents[i] = head.ID, raw[i]
		}
		if err != nil {
			return fault.Fix(fmt.Errorf("%s: %w", path, errDamaged), "restore it, or move it away")
		}
		if err := visit(path, ids, documents); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path string, documents [][]byte) error {
	file, err := durable.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := fmt.Fprintf(file, "[\n%s\n]\n", bytes.Join(documents, []byte(",\n"))); err != nil {
		return err
	}
	return file.Publish(false)
}

func folderError(err error) error {
	if err == nil {
		return nil
	}
	return fault.Fix(fmt.Errorf("dirty records cannot be set aside: %w", err), "check that `dirty.to` is a folder that this user may write, with free space")
}

package lake

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"millrace/internal/durable"
	"millrace/internal/fault"
)

// Folder is the Store on a local or mounted file system.
type Folder struct{}

// Open implements Store.
func (Folder) Open(_ context.Context, path string) (*os.File, error) {
	file, err := os.Open(strings.TrimPrefix(path, "file:"))
	return file, diskError(err)
}

// Remove implements Store.
func (Folder) Remove(_ context.Context, path string) error {
	if err := os.Remove(strings.TrimPrefix(path, "file:")); !errors.Is(err, fs.ErrNotExist) {
		return diskError(err)
	}
	return nil
}

// Ranges implements Store.
func (f Folder) Ranges(ctx context.Context, path string) (Ranges, error) { return f.Open(ctx, path) }

// List implements Store.
func (Folder) List(_ context.Context, folder string) ([]Entry, error) {
	found, err := os.ReadDir(strings.TrimPrefix(folder, "file:"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []Entry
	for _, entry := range found {
		if info, err := entry.Info(); err == nil && !info.IsDir() { // else it has just been removed
			entries = append(entries, Entry{entry.Name(), info.ModTime()})
		}
	}
	return entries, diskError(err)
}

// Draft implements Store.
func (Folder) Draft(path string) (Draft, error) {
	file, err := durable.Create(strings.TrimPrefix(path, "file:"), 0o666)
	return folderDraft{file}, diskError(err)
}

type folderDraft struct{ *durable.File }

func (d folderDraft) Write(p []byte) (int, error) {
	n, err := d.File.Write(p)
	return n, diskError(err)
}

func (d folderDraft) Publish(_ context.Context, exclusive bool) error {
	return diskError(d.File.Publish(exclusive))
}

func diskError(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		return err
	}
	return fault.Fix(err, "check that `warehouse` is a folder that this user may write, with free space and hard links")
}

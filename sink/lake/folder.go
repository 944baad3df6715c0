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
	return os.Remove(strings.TrimPrefix(path, "file:"))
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

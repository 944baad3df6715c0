package iceberg

import (
	"context"
	"errors"

	icebergio "github.com/apache/iceberg-go/io"

	"millrace/sink/lake"
)

// fileIO gives the library's deletion vectors our store, whose writes are durable.
type fileIO struct {
	ctx   context.Context
	store lake.Store
}

func (f fileIO) Open(path string) (icebergio.File, error) {
	file, err := f.store.Open(f.ctx, path)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (f fileIO) Remove(path string) error { return f.store.Remove(f.ctx, path) }

func (f fileIO) WriteFile(path string, content []byte) error {
	return lake.WriteFile(f.ctx, f.store, path, content, false)
}

func (fileIO) Create(string) (icebergio.FileWriter, error) { return nil, errors.ErrUnsupported }

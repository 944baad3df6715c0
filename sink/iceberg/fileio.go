package iceberg

import (
	"bytes"
	"context"

	icebergio "github.com/apache/iceberg-go/io"

	"millrace/sink/lake"
)

// fileIO gives the library our store, whose writes are durable.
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

func (f fileIO) Create(path string) (icebergio.FileWriter, error) {
	return &manifestFile{io: f, path: path}, nil
}

// manifestFile is published when it is closed.
type manifestFile struct {
	bytes.Buffer
	io   fileIO
	path string
}

func (m *manifestFile) Close() error { return m.io.WriteFile(m.path, m.Bytes()) }

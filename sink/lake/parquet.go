package lake

import (
	"bufio"
	"context"
	"runtime"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"golang.org/x/sync/errgroup"

	"millrace/internal/change"
)

// pageBytes lets a page be compressed while it is still in the core's cache.
const pageBytes = 128 << 10

// parquetFile is a file between its first row group and its footer.
type parquetFile struct {
	size    int64
	draft   Draft
	out     *bufio.Writer
	encoder *file.Writer
}

// Write counts the encoder's output. A failure stays in out and is reported by
// Flush, since the encoder answers some with a panic and others not at all.
func (f *parquetFile) Write(p []byte) (int, error) {
	f.size += int64(len(p))
	_, _ = f.out.Write(p)
	return len(p), nil
}

// startFile chooses the encodings from the file's first values.
func startFile(store Store, path string, columns []change.Column, first []vector) (*parquetFile, error) {
	// Level 1, with dictionaries only where values repeat, gives files of the size
	// that the usual settings give, for much less work.
	options := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1), parquet.WithDictionaryDefault(false),
		parquet.WithDataPageSize(pageBytes),
	}
	nodes := make(schema.FieldList, len(columns))
	for i := range columns {
		var err error
		if nodes[i], err = node(&columns[i]); err != nil {
			return nil, err
		}
		options = append(options, parquet.WithDictionaryFor(columns[i].Name, first[i].repeats(&columns[i])))
	}
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	draft, err := store.Draft(path)
	if err != nil {
		return nil, err
	}
	f := &parquetFile{draft: draft, out: bufio.NewWriter(draft)}
	f.encoder = file.NewParquetWriter(f, root, file.WithWriterProps(parquet.NewWriterProperties(options...)))
	return f, nil
}

// addRowGroup encodes the columns side by side.
func (f *parquetFile) addRowGroup(columns []change.Column, vectors []vector) error {
	rowGroup, err := f.encoder.AppendBufferedRowGroupChecked()
	if err != nil {
		return err
	}
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range columns {
		chunk, err := rowGroup.Column(i)
		workers.Go(func() error {
			if err != nil {
				return err
			}
			return vectors[i].encode(&columns[i], chunk)
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	if err := rowGroup.Close(); err != nil {
		return err
	}
	return f.out.Flush()
}

func (f *parquetFile) publish(ctx context.Context) (*metadata.FileMetaData, error) {
	defer f.draft.Close()
	if err := f.encoder.Close(); err != nil {
		return nil, err
	}
	if err := f.out.Flush(); err != nil {
		return nil, err
	}
	footer, err := f.encoder.FileMetadata()
	if err != nil {
		return nil, err
	}
	return footer, f.draft.Publish(ctx, false)
}

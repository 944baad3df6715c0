package iceberg

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/sink/lake"
)

// Manifests with under half of manifestEntries are merged once there are maxSmallManifests.
const manifestEntries, maxSmallManifests = 1000, 8

// manifestKind is what the files of one manifest share.
type manifestKind struct {
	content iceberg.ManifestContent
	spec    int
}

// writeManifests rewrites the manifests that lose a file and merges small ones, with
// the new files added.
func (s *staging) writeManifests(ctx context.Context) (manifests []manifest, _ error) {
	kindOf := func(m manifest) manifestKind { return manifestKind{m.ManifestContent(), int(m.PartitionSpecID())} }
	small, writers := map[manifestKind]int{}, map[manifestKind]*manifestWriter{}
	writer := func(kind manifestKind) *manifestWriter {
		if writers[kind] == nil {
			writers[kind] = &manifestWriter{staging: s, kind: kind}
		}
		return writers[kind]
	}
	for _, m := range s.contents.manifests {
		if len(m.files) < manifestEntries/2 {
			small[kindOf(m)]++
		}
	}
	for _, m := range s.contents.manifests {
		loses := slices.ContainsFunc(m.files, func(l *listing) bool { return s.removed[l.id] != nil })
		switch {
		case len(m.files) == 0:
		case loses || len(m.files) < manifestEntries/2 && small[kindOf(m)] >= maxSmallManifests:
			if err := writer(kindOf(m)).carry(ctx, m); err != nil {
				return nil, err
			}
		default:
			manifests = append(manifests, m)
		}
	}
	for _, file := range s.added {
		kind := manifestKind{iceberg.ManifestContentDeletes, int(file.SpecID())}
		if file.ContentType() == iceberg.EntryContentData {
			kind.content = iceberg.ManifestContentData
		}
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.snapshot.SnapshotID, nil, nil, file)
		if err := writer(kind).add(ctx, (*iceberg.ManifestWriter).Add, entry, listingOf(file)); err != nil {
			return nil, err
		}
	}
	for _, w := range writers {
		if err := w.finish(ctx); err != nil {
			return nil, err
		}
		manifests = append(manifests, w.done...)
	}
	return manifests, nil
}

// manifestWriter writes entries of one kind, to as many manifests as they fill.
type manifestWriter struct {
	*staging
	kind    manifestKind
	done    []manifest
	buffer  bytes.Buffer
	encoder *iceberg.ManifestWriter
	files   []*listing
}

func (w *manifestWriter) carry(ctx context.Context, m manifest) error {
	entries, err := readEntries(ctx, w.version.store, m.ManifestFile)
	for i, entry := range entries {
		write, l := (*iceberg.ManifestWriter).Existing, m.files[i]
		if w.removed[l.id] != nil {
			write, l = (*iceberg.ManifestWriter).Delete, nil
		}
		if err := w.add(ctx, write, entry, l); err != nil {
			return err
		}
	}
	return err
}

func (w *manifestWriter) add(ctx context.Context, write func(*iceberg.ManifestWriter, iceberg.ManifestEntry) error, entry iceberg.ManifestEntry, live *listing) (err error) {
	if w.encoder == nil {
		spec := *w.metadata.PartitionSpecByID(w.kind.spec)
		w.encoder, err = iceberg.NewManifestWriter(w.metadata.Version(), &w.buffer, spec, w.schemaFor(spec), w.snapshot.SnapshotID, iceberg.WithManifestWriterContent(w.kind.content))
		if err != nil {
			return err
		}
	}
	if live != nil {
		w.files = append(w.files, live)
	}
	if err := write(w.encoder, entry); err != nil || len(w.files) < manifestEntries {
		return err
	}
	return w.finish(ctx)
}

// schemaFor returns the newest schema that has all the columns of a spec.
func (s *staging) schemaFor(spec iceberg.PartitionSpec) *iceberg.Schema {
	for _, schema := range slices.Backward(append(s.metadata.Schemas(), schemaByID(s.metadata, *s.snapshot.SchemaID))) {
		if covers(schema, spec) {
			return schema
		}
	}
	return s.schema
}

func (w *manifestWriter) finish(ctx context.Context) error {
	if w.encoder == nil {
		return nil
	}
	if err := w.encoder.Close(); err != nil {
		return err
	}
	file, err := w.encoder.ToManifestFile(newPath(w.version, manifestPath), int64(w.buffer.Len()))
	if err != nil {
		return err
	}
	w.done, w.files, w.encoder = append(w.done, manifest{file, w.files}), nil, nil
	defer w.buffer.Reset()
	return lake.WriteFile(ctx, w.version.store, file.FilePath(), w.buffer.Bytes(), false)
}

// writeList writes a snapshot's manifest list, and completes the snapshot.
func writeList(ctx context.Context, v *version, s *table.Snapshot, manifests []manifest) (*contents, error) {
	files, rows := make([]iceberg.ManifestFile, len(manifests)), int64(0)
	for i, m := range manifests {
		if files[i] = m.ManifestFile; m.ManifestContent() == iceberg.ManifestContentData && m.FirstRowID() == nil {
			rows += m.AddedRows() + m.ExistingRows()
		}
	}
	if v.Version() >= 3 {
		s.FirstRowID, s.AddedRows = new(v.NextRowID()), &rows
	}
	var list bytes.Buffer
	if err := iceberg.WriteManifestList(v.Version(), &list, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, v.NextRowID(), files); err != nil {
		return nil, err
	}
	s.ManifestList = newPath(v, listPath)
	if err := lake.WriteFile(ctx, v.store, s.ManifestList, list.Bytes(), false); err != nil {
		return nil, err
	}
	// The list has given the new manifests their sequence numbers.
	files, err := iceberg.ReadManifestList(&list)
	next := &contents{s.ManifestList, make([]manifest, len(files))}
	for i, file := range files {
		next.manifests[i] = manifest{file, manifests[i].files}
	}
	return next, err
}

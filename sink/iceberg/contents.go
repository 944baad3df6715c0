package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"

	"millrace/internal/change"
	"millrace/sink/lake"
)

// listing is a live file of a manifest, without the statistics, which stay on disk.
type listing struct {
	id, path    string // several deletion vectors may share a path
	kind        iceberg.ManifestEntryContent
	size, count int64
	spec        int
	partition   map[int]any
	// vector is set for a deletion vector.
	vector iceberg.DataFile
	// targets are the data files that position deletes apply to.
	targets []string
}

// The field IDs of a position delete file.
const pathFieldID, positionFieldID = 2147483546, 2147483545

var positionDeletes = &change.Schema{Columns: []change.Column{
	{ID: pathFieldID, Name: "file_path", Type: change.String}, {ID: positionFieldID, Name: "pos", Type: change.Long},
}}

func idOf(f iceberg.DataFile) string {
	if offset := f.ContentOffset(); offset != nil {
		return fmt.Sprint(f.FilePath(), "#", *offset)
	}
	return f.FilePath()
}

func listingOf(f iceberg.DataFile) *listing {
	l := &listing{id: idOf(f), path: f.FilePath(), kind: f.ContentType(), size: f.FileSizeBytes(), count: f.Count(), spec: int(f.SpecID()), partition: f.Partition()}
	if l.kind != iceberg.EntryContentPosDeletes {
		return l
	}
	if f.FileFormat() == iceberg.PuffinFile {
		l.vector = f
	}
	if target := f.ReferencedDataFile(); target != nil {
		l.targets = []string{*target}
	} else if lower := f.LowerBoundValues()[pathFieldID]; lower != nil && bytes.Equal(lower, f.UpperBoundValues()[pathFieldID]) {
		l.targets = []string{string(lower)}
	}
	return l
}

// positions reads a delete file, by data file.
func (l *listing) positions(ctx context.Context, store lake.Store) (map[string]*lake.Positions, error) {
	found := map[string]*lake.Positions{}
	add := func(path string, position uint32) {
		if found[path] == nil {
			found[strings.Clone(path)] = new(lake.Positions)
		}
		found[path].Add(position)
	}
	if l.vector != nil {
		bitmap, err := dv.ReadDV(fileIO{ctx, store}, l.vector)
		if err != nil {
			return nil, err
		}
		for position := range bitmap.Positions() {
			add(l.targets[0], uint32(position))
		}
		return found, nil
	}
	return found, lake.Read(ctx, store, &lake.File{Path: l.path, Size: l.size}, positionDeletes, nil, func(batch *change.Batch) error {
		for _, c := range batch.Changes {
			add(c.After[0].Text(), uint32(c.After[1].Int()))
		}
		return nil
	})
}

type manifest struct {
	iceberg.ManifestFile
	files []*listing
}

// contents is the files of one snapshot. The zero value has none.
type contents struct {
	list      string
	manifests []manifest
}

func (c *contents) all(yield func(*listing) bool) {
	for _, m := range c.manifests {
		for _, l := range m.files {
			if !yield(l) {
				return
			}
		}
	}
}

// deletes lists the position deletes of each data file, in a fixed order.
func (c *contents) deletes() map[string][]*listing {
	by := map[string][]*listing{}
	for l := range c.all {
		for _, path := range l.targets {
			by[path] = append(by[path], l)
		}
	}
	for _, listings := range by {
		slices.SortFunc(listings, func(a, b *listing) int { return strings.Compare(a.id, b.id) })
	}
	return by
}

func readList(ctx context.Context, store lake.Store, path string) ([]iceberg.ManifestFile, error) {
	if path == "" {
		return nil, nil
	}
	data, err := lake.ReadFile(ctx, store, path)
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifestList(bytes.NewReader(data))
}

// readEntries returns a manifest's live entries.
func readEntries(ctx context.Context, store lake.Store, m iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	data, err := lake.ReadFile(ctx, store, m.FilePath())
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifest(m, bytes.NewReader(data), true)
}

// inParallel does several transfers at a time.
func inParallel[T any](items []T, do func(i int, item T) error) error {
	var group errgroup.Group
	group.SetLimit(lake.Transfers)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

// next reads another snapshot's contents, but no manifest that c has too.
func (c *contents) next(ctx context.Context, store lake.Store, list string) (*contents, error) {
	files, err := readList(ctx, store, list)
	if err != nil {
		return nil, err
	}
	known := map[string][]*listing{}
	for _, m := range c.manifests {
		known[m.FilePath()] = m.files
	}
	next := &contents{list, make([]manifest, len(files))}
	return next, inParallel(files, func(i int, file iceberg.ManifestFile) error {
		m := &next.manifests[i]
		if m.ManifestFile, m.files = file, known[file.FilePath()]; m.files != nil {
			return nil
		}
		entries, err := readEntries(ctx, store, file)
		for _, entry := range entries {
			l := listingOf(entry.DataFile())
			if m.files = append(m.files, l); l.kind == iceberg.EntryContentPosDeletes && l.targets == nil {
				found, err := l.positions(ctx, store)
				if err != nil {
					return err
				}
				for path := range found {
					l.targets = append(l.targets, path)
				}
			}
		}
		return err
	})
}

// files returns the data files. It reads the deletes only of those that differ from
// old's, and names them.
func (c *contents) files(ctx context.Context, store lake.Store, old *contents) (files map[string]*lake.File, changed map[string]bool, _ error) {
	files, changed = map[string]*lake.File{}, map[string]bool{}
	before, after := old.deletes(), c.deletes()
	var needed []*listing
	seen := map[*listing]bool{}
	for l := range c.all {
		if l.kind != iceberg.EntryContentData {
			continue
		}
		files[l.path] = &lake.File{Path: l.path, Size: l.size, Rows: uint32(l.count), Partition: partitionName(l.spec, l.partition)}
		if !slices.EqualFunc(before[l.path], after[l.path], func(a, b *listing) bool { return a.id == b.id }) {
			changed[l.path] = true
			for _, deletes := range after[l.path] {
				if !seen[deletes] {
					needed, seen[deletes] = append(needed, deletes), true
				}
			}
		}
	}
	var lock sync.Mutex
	return files, changed, inParallel(needed, func(_ int, l *listing) error {
		found, err := l.positions(ctx, store)
		lock.Lock()
		defer lock.Unlock()
		for path, positions := range found {
			if changed[path] {
				files[path].Deleted.Or(positions)
			}
		}
		return err
	})
}

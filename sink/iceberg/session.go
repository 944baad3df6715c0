package iceberg

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
	"millrace/sink/lake"
)

type session struct {
	sink    *Sink
	catalog *catalog
	held    state

	layout *layout // nil until the stream is announced
	writer *lake.Writer
	run    []change.Row // neighbouring rows of one partition
}

func (s *session) Pace() sink.Pace { return s.sink.config.Lake.Pace(s.writer) }

func (s *session) Write(ctx context.Context, batch *change.Batch) error {
	defer func() { clear(s.run[:cap(s.run)]) }()
	partition := ""
	for i := range batch.Changes {
		c := &batch.Changes[i]
		if err := s.admit(c); err != nil {
			return fmt.Errorf("table %s, from %s at offset %d: %w", s.sink.name, batch.Stream, c.Offset, err)
		}
		if next := s.layout.partitions.of(c.After); next != partition {
			if err := s.addRun(ctx, partition); err != nil {
				return err
			}
			partition = next
		}
		s.run = append(s.run, c.After)
	}
	return s.addRun(ctx, partition)
}

func (s *session) admit(c *change.Change) error {
	if s.layout == nil || c.Schema.Table != s.layout.stream.Table || c.Op != change.Insert && c.Op != change.Copy {
		return fault.Fix(fmt.Errorf("it only appends the records of one topic, and cannot take this %s of %s", c.Op, c.Schema.Table), "use a mysql sink")
	}
	for i := range s.layout.columns {
		if column := &s.layout.columns[i]; !column.Nullable && c.After[column.From].IsNull() {
			return fault.Fix(fmt.Errorf("the required column %q is NULL", column.Name), "filter such records out, or give the field a value with `assign`")
		}
	}
	return nil
}

func (s *session) addRun(ctx context.Context, partition string) error {
	rows := s.run
	if s.run = rows[:0]; len(rows) == 0 {
		return nil
	}
	return s.writer.Add(ctx, partition, rows)
}

// owns checks the catalog's current state against the one that the session holds.
func (s *session) owns() error {
	switch stored := s.catalog.state; {
	case stored.Owner == "" && s.held.Counter == 0:
		return nil // nothing is stored yet
	case stored.Owner != s.held.Owner:
		return checkpoint.ErrFenced
	default:
		return s.held.Expect(stored.Version)
	}
}

func (s *session) Commit(ctx context.Context, update checkpoint.Entries) error {
	added, err := s.finishFiles(ctx)
	if err != nil {
		return err
	}
	if s.catalog.metadata == nil {
		s.held.Entries.Apply(update) // stored with the table, when Alter creates it
		return nil
	}
	return s.store(ctx, update, len(added) > 0, func() (edit, error) { return edit{added: added}, nil })
}

// store commits an edit with the update. If neither changes anything, it only
// checks that the session is the owner.
func (s *session) store(ctx context.Context, update checkpoint.Entries, changed bool, prepare func() (edit, error)) error {
	for key, value := range update {
		changed = changed || s.held.Entries[key] != value
	}
	if !changed {
		if err := s.catalog.refresh(ctx); err != nil {
			return err
		}
		return s.owns()
	}
	next := s.held.with(update)
	err := s.catalog.commit(ctx, func() (edit, error) {
		if err := s.owns(); err != nil {
			return edit{}, err
		}
		e, err := prepare()
		e.state = next
		return e, err
	})
	if err == nil {
		s.held = next
	}
	return err
}

func (s *session) finishFiles(ctx context.Context) ([]iceberg.DataFile, error) {
	if s.writer == nil {
		return nil, nil
	}
	files, err := s.writer.Finish(ctx)
	if err != nil {
		return nil, err
	}
	metadata, partitions := s.layout.metadata, s.layout.partitions
	defer partitions.forget()
	added := make([]iceberg.DataFile, len(files))
	for i, f := range files {
		added[i], err = table.DataFileFromMetadata(table.DataFileArgs{
			Schema: metadata.CurrentSchema(), Spec: partitions.spec, Properties: metadata.Properties(), PartitionValues: partitions.values[f.Partition],
			Format: iceberg.ParquetFile, Content: iceberg.EntryContentData, Metadata: f.Footer, FilePath: f.Path, FileSize: f.Size,
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	return added, nil
}

func (s *session) Alter(ctx context.Context, ddl *change.DDL, update checkpoint.Entries) error {
	next := s.layout
	plan := func() (_ edit, err error) {
		metadata := s.catalog.metadata
		for _, c := range ddl.Tables {
			if next, err = s.sink.plan(metadata, s.catalog.location, c); err != nil {
				return edit{}, err
			}
			metadata = next.metadata
		}
		return edit{metadata: metadata}, nil
	}
	planned, err := plan()
	if err != nil {
		return err
	}
	if planned.metadata == nil {
		return s.Commit(ctx, update)
	}
	if err := s.store(ctx, update, planned.metadata != s.catalog.metadata, plan); err != nil || next == nil {
		return err
	}
	s.Close()
	s.layout, s.writer = next, lake.NewWriter(s.catalog.store, s.catalog.location+"/data", next.columns)
	return nil
}

func (s *session) Close() {
	if s.writer != nil {
		s.writer.Close()
	}
}

package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
	"millrace/sink/lake"
)

// View implements sink.Sink.
func (s *Sink) View(ctx context.Context) (sink.View, error) {
	l, err := s.loadLedger(ctx)
	if err != nil {
		return nil, err
	}
	return view{s, l}, nil
}

type view struct {
	sink   *Sink
	ledger *ledger
}

func (v view) State() checkpoint.State { return v.ledger.State }
func (view) Close()                    {}

// find returns the table that a name stands for, which may be that of its source.
func (v view) find(name change.TableName) (change.TableName, record, error) {
	if v.ledger.Pipeline == "" {
		return name, record{}, errNotWritten
	}
	if single := v.sink.config.Table; single != "" && (name.Database == "" || v.ledger.Entries["target/"+name.Key()] != "") {
		name = change.ParseTableName(single)
	}
	stored, known := v.ledger.Tables[name.Key()]
	if !known {
		return name, stored, fault.Invalid(fault.Fix(fmt.Errorf("the pipeline has written no table %s", name), "name it as database.table, as the lake has it"))
	}
	return name, stored, nil
}

// Scan reads the table as it stood at the state's last decision for it, whether that
// is published yet or has been followed by others.
func (v view) Scan(ctx context.Context, name change.TableName, emit func(*change.Batch) error) error {
	lakeName, stored, err := v.find(name)
	if err != nil {
		return err
	}
	t := &target{name: lakeName}
	if t.version, err = v.ledger.catalog.load(ctx, lakeName, nil); err != nil {
		return err
	}
	if t.version == nil || t.version.uuid() != stored.UUID {
		return inTable(lakeName, checkWhole(t.version, v.ledger, stored))
	}
	m, published := t.version.Metadata, stampOf(t.version).Commit
	list, schema := listOf(m.CurrentSnapshot()), m.CurrentSchema()
	if published > stored.Commit {
		list, schema = stored.List, schemaByID(m, stored.Schema)
	}
	for _, in := range v.ledger.Pending {
		if in.Table == lakeName && in.Commit > published {
			if m, err = table.UpdateTableMetadata(m, in.Updates, ""); err != nil {
				return inTable(lakeName, err)
			}
			list, schema = stored.List, m.CurrentSchema()
		}
	}
	if schema == nil {
		return checkpoint.ErrStale
	}
	t.layout = layoutOf(schema)
	t.layout.Store, t.layout.Schema.Table = t.version.store, name
	if err = t.load(ctx, lake.NewWriter(), list); err == nil {
		err = t.rows.Scan(ctx, emit)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Transient(fault.Fix(inTable(lakeName, err), "if its snapshot expired during the read, try again or raise `retention`"))
	}
	return err
}

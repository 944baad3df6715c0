package mysql

import (
	"context"
	"fmt"
	"strings"

	"millrace/checkpoint"
	"millrace/ddl"
	"millrace/internal/change"
	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlrow"
	"millrace/sink"
)

// view is a read-only transaction, in which tables and state are of one moment.
type view struct {
	*server
	state checkpoint.State
}

// View implements sink.Sink.
func (s *Sink) View(ctx context.Context) (sink.View, error) {
	from, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	v := &view{server: from}
	if err = from.BeginSnapshot(ctx); err == nil {
		v.state, err = s.store.load(ctx, from, "")
	}
	if err != nil {
		from.Close()
		return nil, s.explainRights(err, s.store.database)
	}
	return v, nil
}

func (v *view) State() checkpoint.State { return v.state }

func (v *view) Scan(ctx context.Context, table change.TableName, emit func(*change.Batch) error) error {
	if table.Database == "" {
		return fault.Invalid(fault.Fix(fmt.Errorf("%q names no database", table), "write the table as database.table"))
	}
	schema, err := ddl.Read(ctx, v.Conn, v.dialect, table)
	if err != nil {
		return err
	}
	if schema == nil {
		return fault.Fix(fmt.Errorf("%s has no table %s", v.Name, table), "give the table's name on the target; `millrace status` lists them")
	}
	from := dialect.Table(table)
	if key := schema.KeyNames(); len(key) > 0 {
		for i := range key {
			key[i] = dialect.Table(table) + "." + dialect.Name(key[i])
		}
		from += " ORDER BY " + strings.Join(key, ", ")
	}
	return mysqlrow.ReadBatches(ctx, v.Conn, schema, from, func(batch *change.Batch) error {
		defer batch.Release()
		return emit(batch)
	})
}

// HasWriter reports whether some process is running the pipeline.
func (s *Sink) HasWriter(ctx context.Context) (bool, error) {
	to, err := s.connect(ctx)
	if err != nil {
		return false, err
	}
	defer to.Close()
	holder, err := to.Value(ctx, "SELECT IS_USED_LOCK("+s.store.lock()+")")
	return holder != "", err
}

package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// pointers is a database of the path of each table's newest metadata file.
type pointers interface {
	// get returns "" if there is no table.
	get(ctx context.Context, name change.TableName) (string, error)
	// swap points a table at next, if it points at old, which is "" for a new table.
	// Otherwise the error is errConflict.
	swap(ctx context.Context, old string, next *version) error
	remove(ctx context.Context, v *version) error
}

// pointerCatalog writes the metadata files itself, and leaves the choice among them
// to a database.
type pointerCatalog struct {
	warehouse
	pointers
}

func (c *pointerCatalog) load(ctx context.Context, name change.TableName, known *version) (*version, error) {
	newest, err := c.get(ctx, name)
	if err != nil || newest == "" {
		return nil, err
	} else if known != nil && known.path == newest {
		return known, nil
	}
	text, err := lake.ReadFile(ctx, c.store, newest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Transient(fault.Fix(err, "if this lasts, restore the file or point the catalog at another"))
	} else if err != nil {
		return nil, err
	}
	v := &version{name: name, store: c.store, path: newest}
	_, _ = fmt.Sscanf(path.Base(newest), "%d-", &v.number) // the count only makes names easy to read
	v.Metadata, err = parseMetadata(newest, text)
	return v, err
}

func (c *pointerCatalog) create(ctx context.Context, name change.TableName, blueprint table.Metadata) (*version, error) {
	metadata, err := c.place(name, blueprint)
	if err != nil {
		return nil, err
	}
	return c.write(ctx, &version{name: name, number: -1}, metadata)
}

func (c *pointerCatalog) commit(ctx context.Context, base *version, updates []table.Update) (*version, error) {
	metadata, err := table.UpdateTableMetadata(base.Metadata, updates, base.path)
	if err != nil {
		return nil, err
	}
	next, err := c.write(ctx, base, metadata)
	if err != nil {
		return nil, err
	}
	return next, removeOldMetadata(ctx, base, next)
}

func (c *pointerCatalog) write(ctx context.Context, base *version, metadata table.Metadata) (*version, error) {
	v := &version{Metadata: metadata, name: base.name, store: c.store, number: base.number + 1}
	v.path = fmt.Sprintf("%s/%05d-%s.metadata.json", folderOf(v, "metadata"), v.number, uuid.New())
	text, err := json.Marshal(metadata)
	if err == nil {
		err = lake.WriteFile(ctx, c.store, v.path, text, false)
	}
	if err == nil {
		err = c.swap(ctx, base.path, v)
	}
	if errors.Is(err, errConflict) {
		_ = c.store.Remove(ctx, v.path) // a swap is sent once, so nothing points at the file
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (c *pointerCatalog) drop(ctx context.Context, v *version) error { return c.remove(ctx, v) }

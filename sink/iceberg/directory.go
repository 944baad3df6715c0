package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// directory is the catalog that needs only the folder or bucket. Version N+1 is
// committed by creating its metadata file if it is absent, which makes a commit a
// compare-and-swap on the whole of version N. The hint only speeds up the search.
type directory struct{ warehouse }

func (d *directory) probe(ctx context.Context) error { return lake.Probe(ctx, d.store, d.probePath()) }

func (d *directory) path(name change.TableName, number int) string {
	return fmt.Sprintf("%s/metadata/v%d.metadata.json", d.locate(name), number)
}

func (d *directory) hintPath(name change.TableName) string {
	return d.locate(name) + "/metadata/version-hint.text"
}

// read returns nil for a file that is not there.
func (d *directory) read(ctx context.Context, path string) ([]byte, error) {
	text, err := lake.ReadFile(ctx, d.store, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// hint returns 0 where there is no usable one.
func (d *directory) hint(ctx context.Context, name change.TableName) (int, error) {
	text, err := d.read(ctx, d.hintPath(name))
	number, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return number, err
}

var metadataName = regexp.MustCompile(`^(?:v(\d+)\.metadata|dropped-(\d+))\.json$`)

// list returns the numbers of a table's versions in order, and that of the last
// version of any table that was dropped from its folder.
func (d *directory) list(ctx context.Context, name change.TableName) (versions []int, dropped int, _ error) {
	entries, err := d.store.List(ctx, d.locate(name)+"/metadata")
	for _, entry := range entries {
		match := metadataName.FindStringSubmatch(entry.Name)
		if match == nil && strings.HasSuffix(entry.Name, ".metadata.json") {
			return nil, 0, fault.Fix(fmt.Errorf("the table in %s belongs to a catalog service", d.locate(name)), "set `catalog`, or choose another table")
		} else if match == nil {
			continue
		}
		if number, _ := strconv.Atoi(match[1] + match[2]); match[1] != "" {
			versions = append(versions, number)
		} else {
			dropped = max(dropped, number)
		}
	}
	slices.Sort(versions)
	return versions, dropped, err
}

func (d *directory) load(ctx context.Context, name change.TableName, known *version) (*version, error) {
	number, err := d.hint(ctx, name)
	if err != nil {
		return nil, err
	}
	hint := number
	var text []byte
	if known == nil || known.number != number {
		if text, err = d.read(ctx, d.path(name, number)); err != nil {
			return nil, err
		}
		for text == nil {
			versions, _, err := d.list(ctx, name)
			if err != nil || len(versions) == 0 {
				return nil, err
			}
			if newest := slices.Max(versions); newest != number {
				number = newest
			} else {
				return nil, fault.Transient(fmt.Errorf("%s is listed, and cannot be opened", d.path(name, number)))
			}
			if text, err = d.read(ctx, d.path(name, number)); err != nil {
				return nil, err
			}
		}
	}
	for ; ; number++ {
		newer, err := d.read(ctx, d.path(name, number+1))
		switch {
		case err != nil:
			return nil, err
		case newer != nil:
			text = newer
		case text == nil:
			return known, nil
		default:
			v, err := d.parse(name, number, text)
			if err == nil && number != hint {
				v.announce = func(ctx context.Context) error { return d.writeHint(ctx, v) }
			}
			return v, err
		}
	}
}

func (d *directory) parse(name change.TableName, number int, text []byte) (_ *version, err error) {
	v := &version{name: name, store: d.store, path: d.path(name, number), number: number}
	if v.Metadata, err = parseMetadata(v.path, text); err != nil {
		return nil, err
	}
	if !sameLocation(v.Location(), d.locate(name)) {
		return nil, fault.Fix(fmt.Errorf("the table in %s was made at %s, and refers to its files there", d.locate(name), v.Location()),
			"reach the warehouse by its first path, or choose another table")
	}
	return v, nil
}

func sameLocation(a, b string) bool {
	plain := func(location string) string {
		for _, scheme := range []string{"file:", "s3:", "s3a:", "oss:"} {
			location = strings.TrimPrefix(location, scheme)
		}
		return path.Clean(location)
	}
	return plain(a) == plain(b)
}

// create goes on counting from a dropped table, so that nothing which was meant for
// that one can hit the new one.
func (d *directory) create(ctx context.Context, name change.TableName, blueprint table.Metadata) (*version, error) {
	versions, dropped, err := d.list(ctx, name)
	if err != nil {
		return nil, err
	} else if len(versions) > 0 {
		return nil, errConflict
	}
	metadata, err := d.place(name, blueprint)
	if err != nil {
		return nil, err
	}
	return d.write(ctx, name, dropped+1, metadata)
}

func (d *directory) commit(ctx context.Context, base *version, updates []table.Update) (*version, error) {
	metadata, err := table.UpdateTableMetadata(base.Metadata, updates, base.path)
	if err != nil {
		return nil, err
	}
	next, err := d.write(ctx, base.name, base.number+1, metadata)
	if err != nil {
		return nil, err
	}
	return next, removeOldMetadata(ctx, base, next)
}

func (d *directory) write(ctx context.Context, name change.TableName, number int, metadata table.Metadata) (*version, error) {
	text, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	v := &version{Metadata: metadata, name: name, store: d.store, path: d.path(name, number), number: number}
	if err := lake.WriteFile(ctx, d.store, v.path, text, true); errors.Is(err, fs.ErrExist) {
		return nil, errConflict
	} else if err != nil {
		return nil, err
	}
	switch hint, err := d.hint(ctx, name); {
	case err != nil:
		return nil, err
	case hint > number+metadata.Properties().GetInt(table.MetadataPreviousVersionsMaxKey, table.MetadataPreviousVersionsMaxDefault)/2:
		// After a long pause, the name may have been free only because its version had expired.
		return nil, checkpoint.ErrStale
	case hint >= number:
		return v, nil
	}
	return v, d.writeHint(ctx, v)
}

// writeHint points readers at the newest version. A process that was paused here
// may overwrite a later hint, so each looks again after writing.
func (d *directory) writeHint(ctx context.Context, v *version) error {
	for {
		if err := lake.WriteFile(ctx, d.store, d.hintPath(v.name), []byte(strconv.Itoa(v.number)), false); err != nil {
			return err
		}
		next, err := d.read(ctx, d.path(v.name, v.number+1))
		if err != nil {
			return err
		}
		if next == nil {
			if own, err := d.read(ctx, v.path); err != nil || own != nil {
				return err
			}
		}
		if v, err = d.load(ctx, v.name, nil); err != nil || v == nil {
			return err
		}
	}
}

// drop keeps the last metadata as dropped-N.json, from which the table can be
// registered again. The newest version goes last, so a retry still finds the table.
func (d *directory) drop(ctx context.Context, v *version) error {
	text, err := json.Marshal(v.Metadata)
	if err != nil {
		return err
	}
	if err := lake.WriteFile(ctx, d.store, fmt.Sprintf("%s/metadata/dropped-%d.json", d.locate(v.name), v.number), text, false); err != nil {
		return err
	}
	versions, _, err := d.list(ctx, v.name)
	if err == nil {
		err = d.store.Remove(ctx, d.hintPath(v.name))
	}
	for _, number := range versions {
		if err == nil && number <= v.number {
			err = d.store.Remove(ctx, d.path(v.name, number))
		}
	}
	return err
}

package iceberg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/apache/iceberg-go/table"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// catalog knows which metadata is a table's newest. It never repeats a commit on a
// newer version, and after any error but errConflict the outcome is unknown.
type catalog interface {
	// probe tests, with a file that it removes, that the store has what commits need.
	probe(ctx context.Context) error
	// load returns the newest version, or nil if there is no table. known may be an
	// earlier result.
	load(ctx context.Context, name change.TableName, known *version) (*version, error)
	// create makes a table with a blueprint's schema, spec, format and properties.
	create(ctx context.Context, name change.TableName, blueprint table.Metadata) (*version, error)
	// commit applies the updates if base is still the newest version.
	commit(ctx context.Context, base *version, updates []table.Update) (*version, error)
	// drop removes a table from the catalog, and none of its data.
	drop(ctx context.Context, v *version) error
}

// errConflict means that another commit came first, or this one with its reply lost.
var errConflict = errors.New("the table has changed")

// maxRaces bounds the attempts of a commit that others keep overtaking.
const maxRaces = 30

// version is one state of a table.
type version struct {
	table.Metadata
	name  change.TableName
	store lake.Store
	path  string // of the metadata file
	// number is the catalog's own count of versions, if it has one.
	number int
	// lax says that a commit notices only other commits that change the schema or
	// move a branch.
	lax bool
	// announce is set if readers may not find this version yet, and leads them to it.
	announce func(context.Context) error
}

func (v *version) uuid() string { return v.TableUUID().String() }

// warehouse is where a catalog that does not place tables itself has them.
type warehouse struct {
	store    lake.Store
	location string
}

func (w warehouse) probePath() string { return w.location + "/.probe-" + rand.Text() }

func (w warehouse) probe(ctx context.Context) error {
	path := w.probePath()
	if err := lake.WriteFile(ctx, w.store, path, nil, false); err != nil {
		return err
	}
	return w.store.Remove(ctx, path)
}

var unsafeInPath = regexp.MustCompile(`[^\pL\pN_$-]`)

// locate returns a table's folder. Readers take paths for URLs, so other characters
// than letters and digits are spelled as MySQL spells them in file names.
func (w warehouse) locate(name change.TableName) string {
	escape := func(part string) string {
		return unsafeInPath.ReplaceAllStringFunc(part, func(c string) string { return fmt.Sprintf("@%04x", []rune(c)[0]) })
	}
	return w.location + "/" + escape(name.Database) + "/" + escape(name.Name)
}

// place returns a blueprint as a new table in the warehouse.
func (w warehouse) place(name change.TableName, blueprint table.Metadata) (table.Metadata, error) {
	return table.UpdateTableMetadata(blueprint, []table.Update{table.NewSetLocationUpdate(w.locate(name))}, "")
}

func parseMetadata(path string, text []byte) (table.Metadata, error) {
	metadata, err := table.ParseMetadataBytes(text)
	if err != nil {
		return nil, fault.Fix(fmt.Errorf("%s: %w", path, err), "restore the file, or choose another table")
	}
	return metadata, nil
}

// removeOldMetadata removes the files that a commit has pushed out of the log, if
// the table asks for that.
func removeOldMetadata(ctx context.Context, base, next *version) error {
	if !next.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return nil
	}
	kept := slices.Collect(next.PreviousFiles())
	for old := range base.PreviousFiles() {
		if !slices.Contains(kept, old) {
			if err := next.store.Remove(ctx, old.MetadataFile); err != nil {
				return err
			}
		}
	}
	return nil
}

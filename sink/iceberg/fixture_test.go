package iceberg

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/sink"
	"millrace/sink/lake"
)

// memory is a folder without the cost of syncing, whose writes a test can disturb.
type memory struct {
	lake.Folder
	lock sync.Mutex
	// around, if set, stands in for publishing a file.
	around func(path string, publish func() error) error
}

type memoryDraft struct {
	*os.File
	store *memory
	path  string
}

func (m *memory) Draft(path string) (lake.Draft, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".draft")
	return memoryDraft{file, m, path}, err
}

func (d memoryDraft) Close() error { os.Remove(d.Name()); return d.File.Close() }

func (d memoryDraft) Publish(_ context.Context, exclusive bool) error {
	publish := func() error {
		if exclusive {
			return os.Link(d.Name(), d.path)
		}
		return os.Rename(d.Name(), d.path)
	}
	if d.store.around == nil {
		return publish()
	}
	d.store.lock.Lock()
	defer d.store.lock.Unlock()
	return d.store.around(d.path, publish)
}

type fixture struct {
	testing.TB
	*Sink
	store  *memory
	folder string
}

func newFixture(t testing.TB, config Config) *fixture {
	f := &fixture{TB: t, Sink: New("test", config, slog.New(slog.NewTextHandler(t.Output(), nil))), store: &memory{}, folder: t.TempDir()}
	f.catalog = &directory{warehouse{f.store, f.folder}}
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func definition(name string, key ...int) *change.Schema {
	return &change.Schema{Table: change.TableName{Database: "db", Name: name}, Key: key, Columns: []change.Column{
		{ID: 1, Name: "id", Type: change.Long}, {ID: 2, Name: "v", Type: change.Long},
	}}
}

var keyed, keyless = definition("keyed", 0), definition("keyless")

func row(id, v int) change.Row {
	return change.Row{change.IntValue(int64(id)), change.IntValue(int64(v))}
}

func declare(tables ...*change.Schema) *change.DDL {
	ddl := &change.DDL{}
	for _, schema := range tables {
		ddl.Tables = append(ddl.Tables, change.TableChange{Action: change.Declare, After: schema})
	}
	return ddl
}

func (f *fixture) open(claim sink.Claim, tables ...*change.Schema) sink.Session {
	f.Helper()
	session, _, err := f.Open(f.Context(), claim)
	f.must(err)
	f.Cleanup(session.Close)
	f.must(session.Alter(f.Context(), declare(tables...), nil))
	return session
}

func commit(session sink.Session, key string, position int, changes ...change.Change) error {
	batch := change.NewBatch()
	defer batch.Release()
	batch.Changes = append(batch.Changes, changes...)
	if err := session.Write(context.Background(), batch); err != nil {
		return err
	}
	return session.Commit(context.Background(), checkpoint.Entries{key: strconv.Itoa(position)})
}

// history is transactions on both tables, and the rows that each table ends with.
type history struct {
	transactions   [][]change.Change
	keyed, keyless []string
}

func newHistory(transactions, size, keys int) history {
	var h history
	random, values := rand.New(rand.NewPCG(1, 2)), map[int]int{}
	for range transactions {
		var changes []change.Change
		for range size {
			id, c := random.IntN(keys), change.Change{Op: change.Insert}
			old, there := values[id]
			if there {
				c.Op, c.Before = change.Update, row(id, old)
			}
			if there && random.IntN(4) == 0 {
				c.Op = change.Delete
				delete(values, id)
			} else {
				values[id] = random.IntN(3)
				c.After = row(id, values[id])
			}
			// The keyless table has each row twice.
			for _, c.Schema = range []*change.Schema{keyed, keyless, keyless} {
				changes = append(changes, c)
			}
		}
		h.transactions = append(h.transactions, changes)
	}
	for id, v := range maps.All(values) {
		text := fmt.Sprint(id, " ", v)
		h.keyed, h.keyless = append(h.keyed, text), append(h.keyless, text, text)
	}
	return h
}

// run resumes a history from the stored position.
func (f *fixture) run(h history) error {
	session, state, err := f.Open(f.Context(), sink.Claim{})
	if err != nil {
		return err
	}
	defer session.Close()
	err = session.Alter(f.Context(), declare(keyed, keyless), nil)
	for at, _ := strconv.Atoi(state.Entries["position"]); err == nil && at < len(h.transactions); at++ {
		err = commit(session, "position", at+1, h.transactions[at]...)
	}
	return err
}

// engine is another engine's way to a table: the library's own scans and transactions.
type engine struct{ *directory }

func (f *fixture) engine(schema *change.Schema) *table.Table {
	f.Helper()
	t, err := engine{&directory{warehouse{&memory{}, f.folder}}}.LoadTable(f.Context(), table.Identifier{schema.Table.Database, schema.Table.Name})
	f.must(err)
	return t
}

func (e engine) LoadTable(ctx context.Context, id table.Identifier) (*table.Table, error) {
	v, err := e.load(ctx, change.TableName{Database: id[0], Name: id[1]}, nil)
	if v == nil {
		return nil, fmt.Errorf("no table: %w", err)
	}
	return table.New(id, v.Metadata, v.path, func(context.Context) (icebergio.IO, error) { return icebergio.LocalFS{}, nil }, e), nil
}

func (e engine) CommitTable(ctx context.Context, id table.Identifier, _ []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	v, err := e.load(ctx, change.TableName{Database: id[0], Name: id[1]}, nil)
	if err == nil {
		v, err = e.commit(ctx, v, updates)
	}
	if err != nil {
		return nil, "", err
	}
	return v.Metadata, v.path, nil
}

// rewrite has the other engine move every row into new files.
func (f *fixture) rewrite(schema *change.Schema) {
	f.Helper()
	t := f.engine(schema)
	rows, err := t.Scan().ToArrowTable(f.Context())
	f.must(err)
	if rows.NumRows() > 0 {
		_, err = t.OverwriteTable(f.Context(), rows, 1000, nil)
		f.must(err)
	}
}

// want has the library, and not our own reader, judge a table.
func (f *fixture) want(schema *change.Schema, want ...string) {
	f.Helper()
	_, records, err := f.engine(schema).Scan().ToArrowRecords(f.Context())
	f.must(err)
	var got []string
	for record, err := range records {
		f.must(err)
		for i := range int(record.NumRows()) {
			got = append(got, record.Column(0).ValueStr(i)+" "+record.Column(1).ValueStr(i))
		}
	}
	f.same(schema, got, want)
}

func (f *fixture) same(schema *change.Schema, got, want []string) {
	f.Helper()
	if got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		f.Fatalf("%s has %d rows, want %d\n got %.600s\nwant %.600s", schema.Table, len(got), len(want), strings.Join(got, ", "), strings.Join(want, ", "))
	}
}

func (f *fixture) wantAll(h history) {
	f.Helper()
	f.want(keyed, h.keyed...)
	f.want(keyless, h.keyless...)
}

func (f *fixture) scan(view sink.View, schema *change.Schema) (rows []string) {
	f.Helper()
	f.must(view.Scan(f.Context(), schema.Table, func(batch *change.Batch) error {
		for _, c := range batch.Changes {
			rows = append(rows, fmt.Sprint(c.After[0].Int(), " ", c.After[1].Int()))
		}
		return nil
	}))
	return rows
}

func (f *fixture) files(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(f.folder, pattern))
	return found
}

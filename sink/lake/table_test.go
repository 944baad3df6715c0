package lake

import (
	"crypto/rand"
	"maps"
	mathrand "math/rand/v2"
	"path/filepath"
	"testing"

	"millrace/internal/change"
)

// Enough changes for runs on disk, merges of runs, several row groups and compaction.
func TestTableAgreesWithAMap(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	schema := &change.Schema{Key: []int{0}, Columns: []change.Column{
		{ID: 1, Name: "id", Type: change.Long}, {ID: 2, Name: "v", Type: change.Long}, {ID: 3, Name: "padding", Type: change.Bytes},
	}}
	folder, writer := t.TempDir(), NewWriter()
	defer writer.Close()
	table := writer.NewTable(Layout{
		Schema: schema, Version: -1, Store: Folder{}, PartitionOf: func(change.Row) string { return "" },
		NewPath: func() string { return filepath.Join(folder, rand.Text()) },
	})
	random, want, padding, compactions := mathrand.New(mathrand.NewPCG(1, 2)), map[int64]int64{}, change.BytesValue(make([]byte, 1000)), 0
	for round := range int64(24) {
		for range 1 + round%8/7*20 {
			batch := change.NewBatch()
			for range 1000 {
				id := random.Int64N(15_000)
				c := change.Change{Op: change.Insert, Schema: schema, After: change.Row{change.IntValue(id), change.IntValue(random.Int64()), padding}}
				if want[id] = c.After[1].Int(); random.IntN(5) == 0 {
					c.Op, c.Before, c.After = change.Delete, c.After, nil
					delete(want, id)
				}
				batch.Changes = append(batch.Changes, c)
			}
			must(table.Write(t.Context(), batch, batch.Changes))
		}
		must(writer.Flush(t.Context()))
		table.Committed()
		compacted, err := table.Compact(t.Context())
		if must(err); compacted {
			compactions++
		}
		table.Committed()
	}
	got, rows := map[int64]int64{}, 0
	must(table.Scan(t.Context(), func(batch *change.Batch) error {
		for _, c := range batch.Changes {
			got[c.After[0].Int()], rows = c.After[1].Int(), rows+1
		}
		return nil
	}))
	if rows != len(want) || !maps.Equal(got, want) || compactions == 0 {
		t.Errorf("after %d compactions there are %d rows for %d keys, or other values", compactions, rows, len(want))
	}
	if table.Close(); writer.steps != 0 || writer.filterBytes != 0 {
		t.Errorf("%d steps and %d bytes of filters are still counted", writer.steps, writer.filterBytes)
	}
}

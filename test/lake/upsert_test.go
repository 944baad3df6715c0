package lake

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// Rows move between partitions, and come out of order. Each run rebuilds the index.
func TestUpserts(t *testing.T) {
	for _, format := range []string{"2", "3"} {
		t.Run("format "+format, func(t *testing.T) {
			inEachStore(t, func(f *fixture) {
				f.edit("id: long", "id: long, state: string, v: long")
				f.edit("table:", "primary_key: id\n  version: v\n  partition_by: state\n  format_version: "+format+"\n  table:")
				random, rows, newest := rand.New(rand.NewPCG(1, 2)), map[int]string{}, map[int]int{}
				for versions := range slices.Chunk(random.Perm(3600), 300) {
					var records []string
					for _, v := range versions {
						id := random.IntN(500)
						records = append(records, fmt.Sprintf(`{"id":%d,"state":%s,"v":%d}`, id, []string{`"new"`, `"paid"`, "null"}[v%3], v))
						if v >= newest[id] {
							rows[id], newest[id] = records[len(records)-1], v
						}
					}
					f.produce(records...)
					f.catchUp()
				}
				f.expect(slices.Collect(maps.Values(rows)))
				f.expect([]string{rows[7]}, "id = 7")
			})
		})
	}
}

func TestRecordWithoutItsKeyIsDirty(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.edit("table:", "primary_key: id\n  table:")
	f.produce(`{"id":0}`, `{}`, `{"id":1}`)
	f.refused(1, "the key is NULL")
	f.edit("sink:", "dirty: {limit: 1, to: ./dirty}\nsink:")
	f.catchUp()
	f.expect(ids(0, 2))
}

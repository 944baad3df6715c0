package dirty

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/change"
)

func rejected(offsets ...int64) *change.Batch {
	schema := &change.Schema{Columns: []change.Column{{Name: "v", Type: change.Bytes}, {Name: "n", Type: change.Long}}}
	batch := &change.Batch{Stream: "events/0"}
	for _, offset := range offsets {
		c := change.Change{Op: change.Insert, Schema: schema, Offset: offset, After: change.Row{change.TextValue("\xff"), change.IntValue(-1)}}
		batch.Rejected = append(batch.Rejected, change.Rejected{Change: c, Reason: errors.New("bad")})
	}
	return batch
}

func offsets(t *testing.T, s *Store) (found []int64) {
	t.Helper()
	err := s.Each(t.Context(), func(r Record) error {
		if found = append(found, r.Change.Offset); r.Change.After[0].Text() != "\xff" || !r.Change.After[1].Equal(change.IntValue(-1)) {
			t.Errorf("read back %+v", r)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestLimitAcrossRestarts(t *testing.T) {
	folder := Folder(t.TempDir())
	for _, batch := range []*change.Batch{rejected(1, 1), rejected(1, 1, 2), rejected(2)} {
		if s := New("p", folder, 3); errors.Join(s.Keep(batch), s.Sync()) != nil {
			t.Fatal("a record within the limit is refused")
		}
	}
	if err := New("p", folder, 3).Keep(rejected(2, 3)); err == nil || !strings.Contains(err.Error(), "events/0, offset 3") {
		t.Errorf("past the limit: %v", err)
	}
	files, _ := filepath.Glob(filepath.Join(string(folder), "*"))
	if got := offsets(t, New("p", folder, 3)); len(files) != 2 || !slices.Equal(got, []int64{1, 1, 2}) {
		t.Fatalf("got the offsets %v in %v", got, files)
	}
	if info, _ := os.Stat(files[0]); info.Mode().Perm() != 0o600 {
		t.Errorf("got the mode %v", info.Mode())
	}
}

func TestRecordsThatPassLaterAreDropped(t *testing.T) {
	folder := Folder(t.TempDir())
	first, second, again := New("p", folder, 9), New("p", folder, 9), rejected(2)
	again.Changes = []change.Change{{Offset: 1}, {Offset: 2}, {Offset: 3, Time: 7}}
	if err := errors.Join(first.Keep(rejected(1, 2, 3)), first.Sync(), second.Keep(again), second.Pass(again), second.Sync(), second.Settle()); err != nil {
		t.Fatal(err)
	}
	if got := offsets(t, New("p", folder, 9)); !slices.Equal(got, []int64{2, 3}) {
		t.Errorf("got the offsets %v", got)
	}
}

package dirty

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/change"
)

func rejected(offsets ...int64) *change.Batch {
	schema := &change.Schema{Columns: []change.Column{{Name: "v", Type: change.Bytes}}}
	batch := &change.Batch{Stream: "events/0"}
	for _, offset := range offsets {
		c := change.Change{Op: change.Insert, Schema: schema, Offset: offset, After: change.Row{change.TextValue("\xff")}}
		batch.Rejected = append(batch.Rejected, change.Rejected{Change: c, Reason: errors.New("bad")})
	}
	return batch
}

func TestReplayAndLimitAcrossRestarts(t *testing.T) {
	config := Config{Limit: 3, To: t.TempDir()}
	for _, batch := range []*change.Batch{rejected(1, 1), rejected(1, 1, 2), rejected(2)} {
		if err := New("p", config).Keep(batch); err != nil {
			t.Fatal(err)
		}
	}
	if err := New("p", config).Keep(rejected(2, 3)); err == nil || !strings.Contains(err.Error(), "events/0, offset 3") {
		t.Errorf("past the limit: %v", err)
	}
	files, _ := filepath.Glob(filepath.Join(config.To, "p", "*"))
	if len(files) != 3 {
		t.Fatalf("got the files %v, want 3", files)
	}
	text, _ := os.ReadFile(files[0])
	if info, _ := os.Stat(files[0]); info.Mode().Perm() != 0o600 || !strings.Contains(string(text), `"after":[{"base64":"/w=="}]`) {
		t.Errorf("got the mode %v and the record %s", info.Mode(), text)
	}
}

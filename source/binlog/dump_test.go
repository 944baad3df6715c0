package binlog

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
)

func TestOffsetsGoOnPast4GiB(t *testing.T) {
	d := &dump{at: coordinates{File: "binlog.000001", Offset: 4294966000}}
	for _, step := range []struct {
		end  uint32
		size int
		want int64
	}{{4294967000, 1000, 4294967000}, {0, 30, 4294967000}, {900, 1196, 1<<32 + 900}, {900, 30, 1<<32 + 900}, {2000, 1100, 1<<32 + 2000}} {
		if err := d.advance(&event{kind: replication.WRITE_ROWS_EVENTv2}, step.end, step.size); err != nil || d.at.Offset != step.want {
			t.Fatalf("after an event that ends at %d: offset %d, want %d; %v", step.end, d.at.Offset, step.want, err)
		}
	}
}

func TestFilesSortByNumber(t *testing.T) {
	if older, newer := (coordinates{File: "binlog.999999", Offset: 900}), (coordinates{File: "binlog.1000000", Offset: 4}); !older.before(newer) || newer.before(older) {
		t.Error("the millionth file sorts first")
	}
}

package binlog

import (
	"context"
	"strconv"
	"sync"
	"time"

	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
)

// watermark tells how much of what the stream has delivered a query is sure to see.
// A server sends a transaction before it commits it, so its rows can stay hidden
// for a while: until a replica acknowledges them, under semi-synchronous replication.
//
// The reader publishes numbered marks. Any goroutine may wait for one to settle.
type watermark struct {
	from *server
	// delay is how long a mark takes to settle on a server that offers no proof.
	delay time.Duration

	mu    sync.Mutex
	marks []mark // the newest that is older than delay, and all after it
	count int64
}

type mark struct {
	number int64
	at     position
	time   time.Time
}

// settleTime is far above the time between a commit's log write and its end.
const settleTime = time.Second

// settleDelay returns how long a logged transaction may stay hidden.
func (s *server) settleDelay() time.Duration {
	if s.dialect.Stamped() {
		return 0
	}
	return settleTime + s.semiSyncTimeout()
}

// semiSyncTimeout returns how long the server may hide a logged transaction.
func (s *server) semiSyncTimeout() time.Duration {
	for _, prefix := range []string{"rpl_semi_sync_master_", "rpl_semi_sync_source_"} {
		if s.variables[prefix+"enabled"] == "ON" {
			milliseconds, _ := strconv.ParseUint(s.variables[prefix+"timeout"], 10, 40)
			return time.Duration(milliseconds) * time.Millisecond
		}
	}
	return 0
}

// next is the number of the mark that will cover the events being read now.
func (w *watermark) next() int64 { return w.count + 1 }

func (w *watermark) publish(at position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count++
	w.marks = append(w.marks, mark{w.count, at, time.Now()})
	for len(w.marks) > 1 && (w.provable(at) || time.Since(w.marks[1].time) > w.delay) {
		w.marks = w.marks[1:]
	}
}

func (w *watermark) provable(at position) bool {
	return at.GTIDs != nil || w.from.dialect.SnapshotQuery() != ""
}

// await waits until the given mark has settled, and returns the newest that has.
func (w *watermark) await(ctx context.Context, conn *mysqlconn.Conn, number int64) (int64, error) {
	if w.from.config.Mode == CopyOnly {
		return number, nil
	}
	var m mark
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if m.number < number || !w.provable(m.at) {
			m = w.candidate()
		}
		if m.number >= number {
			if settled, err := w.settled(ctx, conn, m); settled || err != nil {
				return m.number, err
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

func (w *watermark) candidate() mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	best := w.marks[0]
	for _, m := range w.marks {
		if time.Since(m.time) > w.delay {
			best = m
		}
	}
	return best
}

func (w *watermark) settled(ctx context.Context, conn *mysqlconn.Conn, m mark) (bool, error) {
	switch {
	case w.from.dialect.SnapshotQuery() != "":
		committed, err := w.from.snapshotPosition(ctx, conn)
		return !committed.before(m.at.coordinates), err
	case m.at.GTIDs == nil:
		return time.Since(m.time) > w.delay, nil
	}
	visible, err := conn.Value(ctx, "SELECT GTID_SUBSET("+dialect.Text(*m.at.GTIDs)+", @@GLOBAL.gtid_executed)")
	return visible == "1", err
}

// snapshotPosition returns the place in the binlog that the session's reads are as of.
func (s *server) snapshotPosition(ctx context.Context, conn *mysqlconn.Conn) (coordinates, error) {
	status, err := conn.Pairs(ctx, s.dialect.SnapshotQuery())
	offset, _ := strconv.ParseInt(status["Binlog_snapshot_position"], 10, 64)
	return coordinates{File: status["Binlog_snapshot_file"], Offset: offset}, err
}

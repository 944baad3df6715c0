package polardbx

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"millrace/test/testenv"
)

const (
	// lag is how long after its commit a transaction is logged.
	lag = 40 * time.Millisecond
	// beat is the time between heartbeat transactions.
	beat = 50 * time.Millisecond
)

// binlog rewrites the backend's binlog as PolarDB-X's CDC would have written it.
type binlog struct {
	*Emulator
	// streams has the global binlog first.
	streams []*stream
	queue   chan commit

	clock   sync.Mutex
	lastTSO uint64
	read    string // the backend's position up to which commits have their TSO
}

// commit is a transaction, a DDL, or a heartbeat if it has neither.
type commit struct {
	tso        uint64
	due        time.Time
	gtid       string
	statements []statement
	archive    bool
	ddl        *replication.QueryEvent
}

func startBinlog(ctx context.Context, t testing.TB, e *Emulator, running *sync.WaitGroup) *binlog {
	b := &binlog{Emulator: e, queue: make(chan commit, 1<<16)}
	port, _ := strconv.Atoi(e.backend.Port)
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1 + rand.Uint32N(1<<30), Host: "127.0.0.1", Port: uint16(port), User: testenv.User, Password: testenv.Password,
		Logger: slog.New(slog.DiscardHandler), RowsEventDecodeFunc: func(*replication.RowsEvent, []byte) error { return nil },
	})
	head := e.backend.Query(t, "SHOW BINARY LOG STATUS")[0]
	events, err := syncer.StartSync(backendPosition(head))
	if err != nil {
		t.Fatal(err)
	}
	b.read = sortable(backendPosition(head).Name, backendPosition(head).Pos)
	for b.streams == nil {
		event, err := events.GetEvent(ctx)
		if err != nil {
			t.Fatal(err)
		}
		if event.Header.EventType == replication.FORMAT_DESCRIPTION_EVENT {
			b.streams = append(b.streams, newStream("", bodyOf(event)))
			for i := range e.options.Streams {
				b.streams = append(b.streams, newStream(fmt.Sprint("group1_stream_", i), bodyOf(event)))
			}
		}
	}
	running.Go(func() { defer syncer.Close(); b.tail(ctx, events, head[0]) })
	running.Go(func() { b.publish(ctx) })
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(beat) {
			b.enqueue(commit{}, "")
		}
	})
	return b
}

func sortable(file string, offset uint32) string { return fmt.Sprintf("%s:%010d", file, offset) }

func bodyOf(e *replication.BinlogEvent) []byte {
	return e.RawData[replication.EventHeaderSize : len(e.RawData)-crc32.Size]
}

// tick returns a new TSO. The caller holds the clock.
func (b *binlog) tick() uint64 {
	b.lastTSO = max(b.lastTSO+64, uint64(time.Now().UnixMilli())<<22)
	return b.lastTSO
}

func (b *binlog) enqueue(c commit, read string) {
	b.clock.Lock()
	defer b.clock.Unlock()
	c.tso, c.due, b.read = b.tick(), time.Now().Add(lag), max(b.read, read)
	b.queue <- c
}

func (b *binlog) tail(ctx context.Context, events *replication.BinlogStreamer, file string) {
	var c commit
	tables := map[string]*layout{}
	for {
		e, err := events.GetEvent(ctx)
		if err != nil {
			return
		}
		switch event := e.Event.(type) {
		case *replication.RotateEvent:
			file = string(event.NextLogName)
		case *replication.GTIDEvent:
			c = commit{gtid: fmt.Sprint(uuid.UUID(event.SID), ":", event.GNO)}
		case *replication.RowsQueryEvent:
			c.archive = c.archive || strings.Contains(string(event.Query), "/* TTL */")
			c.statements = append(c.statements, nil)
		case *replication.TableMapEvent:
			tables[string(bodyOf(e)[:6])] = newLayout(event, bodyOf(e), b.options.HiddenKey)
		case *replication.RowsEvent:
			last := &c.statements[len(c.statements)-1]
			*last = append(*last, tables[string(bodyOf(e)[:6])].rows(e.Header.EventType, bodyOf(e))...)
		case *replication.XIDEvent:
			b.enqueue(c, sortable(file, e.Header.LogPos))
		case *replication.QueryEvent:
			if text := string(event.Query); text != "BEGIN" && !strings.HasPrefix(text, "SAVEPOINT") {
				c.ddl = event
				b.enqueue(c, sortable(file, e.Header.LogPos))
			}
		}
	}
}

func (b *binlog) publish(ctx context.Context) {
	for beats := 0; ; beats++ {
		var c commit
		select {
		case c = <-b.queue:
		case <-ctx.Done():
			return
		}
		time.Sleep(time.Until(c.due))
		if c.gtid != "" { // what is logged is visible
			_, _ = b.backend.DB.ExecContext(ctx, "DO WAIT_FOR_EXECUTED_GTID_SET(?, 60)", c.gtid)
		}
		tso := fmt.Sprintf("%019d%019d%010d%06d", c.tso, c.tso, 0, 197284)
		when := uint32(c.tso >> 22 / 1000)
		switch {
		case c.ddl != nil:
			b.logDDL(c.ddl, tso, when)
		case c.statements != nil:
			b.logRows(c, tso, when)
		default:
			for _, s := range b.streams { // both of the forms
				if beats%2 == 0 {
					s.write(when, begin, note("# TSO HEARTBEAT TXN"), xid, note("CTS::"+tso))
				} else {
					s.write(when, note("CTS::"+tso))
				}
			}
		}
	}
}

func (b *binlog) logRows(c commit, tso string, when uint32) {
	trace := func(n int) string { return fmt.Sprintf("/*DRDS /127.0.0.1/17a3c5e1c2001000-%d/0// */", n+1) }
	leading := func(n int, key string) event {
		if c.archive {
			key += "::ARCHIVE"
		}
		return note(trace(n) + "\n# CTS::" + key)
	}
	whole := []event{begin, leading(0, tso)}
	for n, rows := range c.statements {
		if n > 0 {
			whole = append(whole, note(trace(n)))
		}
		whole = append(whole, rows.events()...)
		// Each stream's share of a statement is a transaction, in no telling order.
		for sequence, i := range rand.Perm(b.options.Streams) {
			if share := rows.share(i, b.options.Streams).events(); share != nil {
				key := fmt.Sprintf("%s_%010d%010d_%019d", tso, n+1, 0, sequence)
				b.streams[1+i].write(when, append(append([]event{begin, leading(n, key)}, share...), xid, note("CTS::"+key))...)
			}
		}
	}
	b.streams[0].write(when, append(whole, xid, note("CTS::"+tso))...)
}

var wrapped = regexp.MustCompile(`^/\*pxc:([^*]*)\*/`)

func (b *binlog) logDDL(q *replication.QueryEvent, tso string, when uint32) {
	forms := logged{string(q.Query), string(q.Query)} // the backend spells a DROP TABLE anew
	if m := wrapped.FindSubmatch(q.Query); m != nil {
		forms = decode[logged](string(m[1]))
	} else if !strings.HasPrefix(forms.MySQL, "DROP") {
		forms.MySQL = ""
	}
	text := "# POLARX_ORIGIN_SQL=" + forms.Native
	if strings.Contains(forms.Native, "\n") {
		text = "# POLARX_ORIGIN_SQL_ENCODE=BASE64\n# POLARX_ORIGIN_SQL=" + base64.StdEncoding.EncodeToString([]byte(forms.Native))
	}
	text += "\n# POLARX_TSO=" + tso + "\n# POLARX_DDL_ID=0\n" + forms.MySQL
	streams := b.streams
	if strings.Contains(forms.MySQL, " DATABASE ") && len(streams) > 1 {
		streams[len(streams)-1].write(when, query(string(q.Schema), "# POLARX_DDL_ROUTE_MODE=SINGLE\n"+text), note("CTS::"+tso))
		streams = streams[:1]
	}
	for _, s := range streams {
		s.write(when, query(string(q.Schema), text), note("CTS::"+tso))
	}
}

// event is an event without its header and checksum.
type event struct {
	kind replication.EventType
	body []byte
}

var (
	begin = query("", "BEGIN")
	xid   = event{replication.XID_EVENT, make([]byte, 8)}
)

func query(database, text string) event {
	body := binary.LittleEndian.AppendUint32(append(make([]byte, 8), byte(len(database))), 0)
	return event{replication.QUERY_EVENT, append(body, database+"\x00"+text...)}
}

// note is a ROWS_QUERY event, whose length byte is always 1.
func note(text string) event { return event{replication.ROWS_QUERY_EVENT, []byte("\x01" + text)} }

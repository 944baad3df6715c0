package binlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/source"
)

// A multi-stream binlog deals each statement's rows out by key, as small transactions
// whose markers hold the source transaction's TSO and the statement's number. We read
// all streams at once and merge them by marker. That makes source transactions whole
// again, and brings a DDL once, after every stream has reached it. Heartbeats go to
// every stream, so none that is idle holds the others up for long.

// cut is a place in every stream.
type cut struct {
	// Through is the key of the last transaction that is not to be read.
	Through string        `json:"through"`
	Streams []coordinates `json:"streams"`
}

func (c *cut) String() string {
	parts := make([]string, len(c.Streams))
	for i, at := range c.Streams {
		parts[i] = at.String()
	}
	return strings.Join(parts, ", ")
}

// streamEnds returns the end of each stream of the group, by name.
func (s *server) streamEnds(ctx context.Context) (ends []coordinates, err error) {
	const fix = "create the multi-stream binlog, or remove source.stream_group to read the global one"
	rows, err := s.Rows(ctx, "SHOW BINARY STREAMS")
	if code := mysqlconn.Code(err); code != 0 && !slices.Contains(denials, code) && !fault.IsTransient(err) {
		return nil, fault.Fix(err, fix)
	} else if err != nil {
		return nil, s.explainRights(err, "REPLICATION CLIENT, REPLICATION SLAVE ON *.*")
	}
	slices.SortFunc(rows, slices.Compare)
	var groups []string
	for _, row := range rows {
		if groups = append(groups, row[0]); row[0] != s.config.StreamGroup {
			continue
		}
		offset, err := strconv.ParseInt(row[3], 10, 64)
		if err != nil || row[2] == "" {
			return nil, fault.Transient(fmt.Errorf("the stream %s of %s has no file yet", row[1], s.Name))
		}
		ends = append(ends, coordinates{File: row[2], Offset: offset})
	}
	if len(ends) == 0 {
		return nil, fault.Fix(fmt.Errorf("%s has no stream group %q, only %q", s.Name, s.config.StreamGroup, slices.Compact(groups)), "name one of those, or "+fix)
	}
	return ends, nil
}

// locateStreams returns the head. The streams' ends are not of one moment, so all
// up to a later TSO is passed over.
func (s *server) locateStreams(ctx context.Context, start source.Start) (position, error) {
	if start != (source.Start{}) {
		return position{}, fault.Fix(errors.New("a multi-stream binlog is read from its head only"), "remove source.stream_group to start from a position or a time")
	}
	ends, err := s.streamEnds(ctx)
	if err != nil {
		return position{}, err
	}
	now, err := s.now(ctx, s.Conn)
	return position{Server: s.identity(), coordinates: ends[0], Cut: &cut{fmt.Sprintf("%0*d", tsoDigits, now), ends}}, err
}

// adoptStreams checks that a position is of the streams that the file asks for.
func (s *server) adoptStreams(ctx context.Context, at position) error {
	var ends []coordinates
	var err error
	if s.config.StreamGroup != "" {
		if ends, err = s.streamEnds(ctx); err != nil {
			return err
		}
	}
	stem := func(c coordinates) string { return strings.TrimRight(c.File, "0123456789") }
	if at.Cut == nil || !slices.EqualFunc(at.Cut.Streams, ends, func(a, b coordinates) bool { return stem(a) == stem(b) }) {
		return fault.Fix(fmt.Errorf("the position %s is not of the streams that source.stream_group now names", at), "set it back, or "+gapFix)
	}
	return nil
}

// piece is what one stream holds from one marker up to the next.
type piece struct {
	key    string
	begin  event   // zero for a DDL and for a bare heartbeat
	events []event // a DDL, or rows with their table maps
	marker event
	err    error
}

// transaction returns the part of the key that all pieces of a transaction share.
func (p *piece) transaction() string {
	key, _, _ := strings.Cut(p.key, "_")
	return key
}

func (p *piece) hasRows() bool {
	return slices.ContainsFunc(p.events, func(e event) bool { return e.kind == replication.TABLE_MAP_EVENT })
}

// merger is the feed of several streams, in the form of the global binlog.
type merger struct {
	stop    context.CancelFunc
	reading sync.WaitGroup
	pieces  []chan *piece
	heads   []*piece
	at      cut
	// last is the latest piece of the transaction that is being emitted, if one is.
	last *piece
}

func (s *server) merge(ctx context.Context, from *cut) (feed, error) {
	const ahead = 16
	m := &merger{at: cut{from.Through, slices.Clone(from.Streams)}, heads: make([]*piece, len(from.Streams))}
	ctx, m.stop = context.WithCancel(ctx)
	for _, at := range from.Streams {
		d, err := s.dumpFile(ctx, at, true)
		if err != nil {
			m.close()
			return nil, err
		}
		pieces := make(chan *piece, ahead)
		m.pieces = append(m.pieces, pieces)
		m.reading.Go(func() { cutPieces(ctx, d, pieces) })
	}
	return m, nil
}

func cutPieces(ctx context.Context, from feed, pieces chan<- *piece) {
	defer close(pieces)
	p, open := &piece{}, false
	send := func() {
		select {
		case pieces <- p:
		case <-ctx.Done():
		}
		p = &piece{}
	}
	err := visit(ctx, from, func(e *event) (bool, error) {
		switch e.kind {
		case replication.ROTATE_EVENT, replication.FORMAT_DESCRIPTION_EVENT, replication.HEARTBEAT_EVENT:
		case replication.XID_EVENT:
			open = false
		default:
			owned := *e
			owned.body = bytes.Clone(e.body)
			if key := markerKey(e); key != nil && !open {
				p.key, p.marker = string(key), owned
				send()
			} else if isBegin(e) {
				p.begin, open = owned, true
			} else {
				p.events = append(p.events, owned)
			}
		}
		return true, nil
	})
	p.err = cmp.Or(err, errEndOfDump)
	send()
}

func (m *merger) interrupt() { m.stop() }

func (m *merger) close() {
	m.stop()
	m.reading.Wait()
}

func (m *merger) fill(_ context.Context, b *block) {
	clear(b.events)
	b.events = b.events[:0]
	for size := 0; size < blockBytes; {
		next := 0
		for i := range m.heads {
			if m.heads[i] == nil && len(m.pieces[i]) == 0 && len(b.events) > 0 {
				return
			}
			if m.heads[i] == nil {
				m.heads[i] = cmp.Or(<-m.pieces[i], &piece{err: errEndOfDump})
			}
			if b.err = m.heads[i].err; b.err != nil {
				return
			}
			if m.heads[i].key < m.heads[next].key {
				next = i
			}
		}
		start := len(b.events)
		m.take(b, next)
		for _, e := range b.events[start:] {
			size += len(e.body)
		}
	}
}

// take emits the head of one stream, which no other stream's precedes.
func (m *merger) take(b *block, stream int) {
	p := m.heads[stream]
	if m.last != nil && m.last.transaction() != p.transaction() {
		m.end(b, m.last, event{kind: replication.XID_EVENT, time: m.last.marker.time})
		m.last = nil
	}
	for i, head := range m.heads { // every stream has the same DDL or heartbeat
		if i == stream || head.transaction() == p.transaction() && !head.hasRows() && !p.hasRows() {
			m.heads[i], m.at.Streams[i] = nil, head.marker.end
		}
	}
	switch {
	case p.transaction() <= m.at.Through:
	case p.hasRows():
		if m.last == nil {
			b.events = append(b.events, p.begin)
		}
		b.events, m.last = append(b.events, p.events...), p
	case m.last == nil:
		m.end(b, p, p.events...)
	}
}

// end emits the last events of a transaction, and its marker.
func (m *merger) end(b *block, p *piece, events ...event) {
	m.at.Through = p.transaction()
	reached := &cut{m.at.Through, slices.Clone(m.at.Streams)}
	for _, e := range append(events, p.marker) {
		e.end, e.cut = p.marker.end, reached
		b.events = append(b.events, e)
	}
}

package binlog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/source/binlog/rows"
)

const (
	heartbeat = 500 * time.Millisecond
	// dumpPatience allows for a server that searches its files before it answers.
	dumpPatience = time.Minute
	blockBytes   = 256 << 10
)

// event is one event of the binlog, with its checksum verified.
type event struct {
	kind     replication.EventType
	time     uint32
	serverID uint32
	flags    uint16
	body     []byte
	// end is where the next event starts.
	end coordinates
	// cut is set on an event that ends a transaction of a multi-stream binlog.
	cut *cut
}

// block is a run of events, with the memory of their bodies.
type block struct {
	events []event
	data   []byte
	// err is set on the last block.
	err error
}

// feed is where events come from.
type feed interface {
	// fill waits for an event, and adds as many more as have arrived.
	fill(ctx context.Context, b *block)
	// interrupt makes fill fail. Any goroutine may call it.
	interrupt()
	close()
}

// dump is a connection on which the server sends its binlog. We speak this part of
// the protocol ourselves: go-mysql's syncer copies and decodes every event, and on
// closing it kills a session by a number that may be somebody else's by then.
type dump struct {
	from     *server
	conn     *mysqlconn.Conn
	at       coordinates
	checksum bool
	payload  *payload // a compressed transaction that is being read
}

// dumpFile starts at coordinates within 4 GiB. Unless follow is set, the dump ends
// at the head.
func (s *server) dumpFile(ctx context.Context, at coordinates, follow bool) (*dump, error) {
	command := binary.LittleEndian.AppendUint32([]byte{mysql.COM_BINLOG_DUMP}, uint32(at.Offset))
	command = append(appendDumpOptions(command, follow), at.File...)
	return s.dump(ctx, command, "")
}

// dumpGTIDs starts with the first transaction that is not in the set.
func (s *server) dumpGTIDs(ctx context.Context, done mysql.GTIDSet, follow bool) (*dump, error) {
	if s.dialect.Flavor == dialect.MariaDB {
		command := appendDumpOptions([]byte{mysql.COM_BINLOG_DUMP, firstOffset, 0, 0, 0}, follow)
		return s.dump(ctx, command, ", @slave_gtid_strict_mode = 1, @slave_connect_state = "+dialect.Text(done.String()))
	}
	command := appendDumpOptions([]byte{mysql.COM_BINLOG_DUMP_GTID}, follow)
	command = binary.LittleEndian.AppendUint64(append(command, 0, 0, 0, 0), firstOffset) // no file name
	set := done.Encode()
	return s.dump(ctx, append(binary.LittleEndian.AppendUint32(command, uint32(len(set))), set...), "")
}

// appendDumpOptions takes a new server ID each time, since a server ends any other
// dump that has the same one.
func appendDumpOptions(command []byte, follow bool) []byte {
	var flags uint16
	if !follow {
		flags = replication.BINLOG_DUMP_NON_BLOCK
	}
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(command, flags), rand.Uint32()|1<<31)
}

func (s *server) dump(ctx context.Context, command []byte, settings string) (*dump, error) {
	conn, err := s.dialSame(ctx)
	if err != nil {
		return nil, err
	}
	// NONE tells the server that we know of checksums. Each file says if it has them.
	err = conn.Exec(ctx, fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, "+
		"@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d%s", heartbeat, settings))
	if err == nil {
		err = conn.Subscribe(ctx, command, dumpPatience)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &dump{from: s, conn: conn}, nil
}

func (d *dump) interrupt() { d.conn.Close() }

func (d *dump) close() {
	d.conn.Close()
	if d.payload != nil {
		d.payload.close()
	}
}

func (d *dump) fill(ctx context.Context, b *block) {
	if b.events, b.data = b.events[:0], b.data[:0]; cap(b.data) > 4*blockBytes {
		b.data = nil
		clear(b.events[:cap(b.events)])
	}
	for b.err == nil && len(b.data) < blockBytes && (len(b.events) == 0 || d.payload != nil || d.conn.Waiting()) {
		if d.payload != nil {
			b.err = d.inflate(b)
		} else {
			b.err = d.receive(ctx, b)
		}
	}
}

func (d *dump) receive(ctx context.Context, b *block) error {
	start := len(b.data)
	data, more, err := d.conn.Receive(ctx, b.data)
	if err != nil {
		return d.from.explainRights(err, "REPLICATION SLAVE ON *.*")
	}
	if b.data = data; !more {
		return errEndOfDump
	}
	raw := data[start+1:]
	e, end, err := parseEvent(raw)
	if err == nil {
		err = d.verify(&e, raw)
	}
	if err == nil {
		err = d.advance(&e, end, len(raw))
	}
	if err != nil {
		return d.damaged(err)
	}
	if e.end = d.at; e.kind == replication.TRANSACTION_PAYLOAD_EVENT {
		d.payload, err = openPayload(e.body)
		b.data = nil // the payload outlives this block
		return d.damaged(err)
	}
	b.events = append(b.events, e)
	return nil
}

func (d *dump) damaged(err error) error {
	if err == nil {
		return nil
	}
	return fault.Fix(fmt.Errorf("%s: the event after %s: %w", d.conn.Name, d.at, err),
		"check the file with mysqlbinlog; if it is damaged, run `millrace recopy` to start again from the head")
}

// parseEvent also returns the header's offset of the next event, which has 32 bits.
func parseEvent(raw []byte) (event, uint32, error) {
	var header replication.EventHeader
	if err := header.Decode(raw); err != nil {
		return event{}, 0, rows.ErrDamaged
	}
	return event{kind: header.EventType, time: header.Timestamp, serverID: header.ServerID, flags: header.Flags, body: raw[replication.EventHeaderSize:]}, header.LogPos, nil
}

// verify checks an event's checksum and takes it off.
func (d *dump) verify(e *event, raw []byte) error {
	const size = replication.BinlogChecksumLength
	if e.kind == replication.FORMAT_DESCRIPTION_EVENT && len(e.body) > size {
		// Its own checksum does not cover a flag that changes while the file is open.
		d.checksum = replication.BinlogChecksum(e.body[len(e.body)-size-1]) == replication.BINLOG_CHECKSUM_ALG_CRC32
		return nil
	}
	if !d.checksum {
		return nil
	}
	if len(e.body) < size || crc32.ChecksumIEEE(raw[:len(raw)-size]) != binary.LittleEndian.Uint32(raw[len(raw)-size:]) {
		return replication.ErrChecksumMismatch
	}
	e.body = e.body[:len(e.body)-size]
	return nil
}

// advance moves past an event. We count the offset's upper half ourselves, since
// one transaction can take a file past 4 GiB.
func (d *dump) advance(e *event, end uint32, size int) error {
	if e.kind == replication.ROTATE_EVENT {
		if len(e.body) < 8 {
			return rows.ErrDamaged
		}
		d.at = coordinates{File: string(e.body[8:]), Offset: int64(binary.LittleEndian.Uint64(e.body))}
		return nil
	}
	switch next := d.at.Offset&^math.MaxUint32 | int64(end); {
	case end == 0 && uint32(d.at.Offset+int64(size)) != 0: // an event that is not in the file
	case next >= d.at.Offset:
		d.at.Offset = next
	case next+1<<32-d.at.Offset <= mysqlconn.MaxPacket:
		d.at.Offset = next + 1<<32
	}
	return nil
}

// visit calls see for each event until it returns false or the dump ends, and then
// closes the dump.
func visit(ctx context.Context, d feed, see func(*event) (bool, error)) error {
	defer d.close()
	defer context.AfterFunc(ctx, d.interrupt)()
	var b block
	for b.err == nil {
		d.fill(ctx, &b)
		for i := range b.events {
			if more, err := see(&b.events[i]); err != nil || !more {
				return err
			}
		}
	}
	if errors.Is(b.err, errEndOfDump) {
		return nil
	}
	return b.err
}

// errEndOfDump also ends a dump that follows, when its server shuts down.
var errEndOfDump = fault.Transient(errors.New("the source ended the binlog stream"))

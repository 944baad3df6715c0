package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"millrace/internal/mysqlconn"
	"millrace/source/binlog/rows"
)

// payload is the events of a compressed transaction. They are inflated as they are
// read, since they can be a thousand times their compressed size.
type payload struct {
	io.Reader
	close func()
}

// openPayload reads fields, each a type, a length and a value, up to the events.
func openPayload(body []byte) (*payload, error) {
	number := func() uint64 {
		var padded [9]byte
		copy(padded[:], body)
		n, _, width := mysql.LengthEncodedInt(padded[:])
		body = body[min(width, len(body)):]
		return n
	}
	method := uint64(replication.ZSTD)
	for field := number(); field != replication.OTW_PAYLOAD_HEADER_END_MARK; field = number() {
		length := number()
		if length > uint64(len(body)) {
			return nil, rows.ErrDamaged
		}
		rest := body[length:]
		if field == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			method = number()
		}
		body = rest
	}
	switch method {
	case replication.NONE:
		return &payload{bytes.NewReader(body), func() {}}, nil
	case replication.ZSTD:
		decoder, _ := decoders.Get().(*zstd.Decoder)
		return &payload{decoder, func() {
			_ = decoder.Reset(nil) // lets go of the input
			decoders.Put(decoder)
		}}, decoder.Reset(bytes.NewReader(body))
	}
	return nil, fmt.Errorf("the transaction is compressed by the unknown method %d", method)
}

var decoders = sync.Pool{New: func() any {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only for bad options
	return decoder
}}

// inflate adds the payload's next event to the block.
func (d *dump) inflate(b *block) error {
	var header [replication.EventHeaderSize]byte
	_, err := io.ReadFull(d.payload, header[:])
	if errors.Is(err, io.EOF) {
		d.payload.close()
		d.payload = nil
		return nil
	}
	start, size := len(b.data), int(binary.LittleEndian.Uint32(header[9:]))
	if err != nil || size < len(header) || size > mysqlconn.MaxPacket {
		return d.damaged(rows.ErrDamaged)
	}
	b.data = slices.Grow(b.data, size)[:start+size]
	copy(b.data[start:], header[:])
	if _, err := io.ReadFull(d.payload, b.data[start+len(header):]); err != nil {
		return d.damaged(err)
	}
	e, _, err := parseEvent(b.data[start:])
	e.end = d.at
	b.events = append(b.events, e)
	return d.damaged(err)
}

package polardbx

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// layout is a table as the backend maps it.
type layout struct {
	*replication.TableMapEvent
	hiddenKey bool
	tableMap  event // as PolarDB-X logs it: without the optional metadata
}

// row is one change. An update has two images.
type row struct {
	table  *layout
	kind   replication.EventType
	images []byte
	key    string
	// hash picks the stream. It is of the key's first column, since the last may be
	// the sharding column, which is no part of the declared key.
	hash uint32
}

type statement []row

func newLayout(table *replication.TableMapEvent, body []byte, hiddenKey bool) *layout {
	l := &layout{TableMapEvent: table, hiddenKey: hiddenKey && len(table.PrimaryKey) == 0}
	names := 8 + len(table.Schema) + len(table.Table) + 4
	_, _, countBytes := mysql.LengthEncodedInt(body[names:])
	meta, _, _, _ := mysql.LengthEncodedString(body[names+countBytes+len(table.ColumnType):])
	types := slices.Clone(table.ColumnType)
	if l.hiddenKey {
		types = append(types, mysql.MYSQL_TYPE_LONGLONG)
	}
	l.tableMap = event{replication.TABLE_MAP_EVENT, slices.Concat(body[:names], mysql.PutLengthEncodedString(types), mysql.PutLengthEncodedString(meta), l.bitmap(table.NullBitmap))}
	return l
}

func (l *layout) columns() int {
	if l.hiddenKey {
		return len(l.ColumnType) + 1
	}
	return len(l.ColumnType)
}

// bitmap returns a bitmap of the backend's with a clear bit for the hidden key.
func (l *layout) bitmap(bits []byte) []byte {
	bits = append(slices.Clone(bits), 0)
	bits[len(l.ColumnType)/8] &= 1<<(len(l.ColumnType)%8) - 1
	return bits[:(l.columns()+7)/8]
}

// rows cuts an event into rows. An update of the key becomes a delete and an insert.
func (l *layout) rows(kind replication.EventType, body []byte) (rows []row) {
	data := body[8+binary.LittleEndian.Uint16(body[8:]):]
	_, _, countBytes := mysql.LengthEncodedInt(data)
	bitmapBytes := (len(l.ColumnType) + 7) / 8
	if data = data[countBytes+bitmapBytes:]; kind == replication.UPDATE_ROWS_EVENTv2 {
		data = data[bitmapBytes:]
	}
	next := func(kind replication.EventType) row {
		nulls, size := data[:bitmapBytes], bitmapBytes
		var key []byte
		var hash uint32
		for i := range l.ColumnType {
			if nulls[i/8]>>(i%8)&1 == 0 {
				n := valueBytes(l.ColumnType[i], l.ColumnMeta[i], data[size:])
				if slices.Contains(l.PrimaryKey, uint64(i)) {
					key = append(key, data[size:size+n]...)
				}
				if slices.Index(l.PrimaryKey, uint64(i)) == 0 {
					hash = crc32.ChecksumIEEE(data[size : size+n])
				}
				size += n
			}
		}
		r := row{l, kind, append(l.bitmap(nulls), data[bitmapBytes:size]...), string(key), hash}
		if data = data[size:]; l.hiddenKey {
			r.images = binary.LittleEndian.AppendUint64(r.images, 100001)
		}
		return r
	}
	for len(data) > 0 {
		if kind != replication.UPDATE_ROWS_EVENTv2 {
			rows = append(rows, next(kind))
		} else if before, after := next(replication.DELETE_ROWS_EVENTv2), next(replication.WRITE_ROWS_EVENTv2); before.key != after.key {
			rows = append(rows, before, after)
		} else {
			rows = append(rows, row{l, kind, append(before.images, after.images...), before.key, before.hash})
		}
	}
	return rows
}

var fixedBytes = map[byte]int{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_YEAR: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_INT24: 3, mysql.MYSQL_TYPE_DATE: 3,
	mysql.MYSQL_TYPE_LONG: 4, mysql.MYSQL_TYPE_FLOAT: 4, mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_DOUBLE: 8,
}

func valueBytes(kind byte, meta uint16, data []byte) int {
	high, low := int(meta>>8), int(meta&0xff)
	counted := func(width int) int { return width + int(mysql.FixedLengthInt(data[:width])) }
	switch kind {
	case mysql.MYSQL_TYPE_TIME2:
		return 3 + (low+1)/2
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		return 4 + (low+1)/2
	case mysql.MYSQL_TYPE_DATETIME2:
		return 5 + (low+1)/2
	case mysql.MYSQL_TYPE_BIT:
		return high + (low+7)/8
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		digits := func(n int) int { return n/9*4 + (n%9+1)/2 }
		return digits(high-low) + digits(low)
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY:
		return counted(low)
	case mysql.MYSQL_TYPE_VARCHAR:
		return counted(1 + min(high, 1))
	case mysql.MYSQL_TYPE_STRING:
		if high == int(mysql.MYSQL_TYPE_ENUM) || high == int(mysql.MYSQL_TYPE_SET) {
			return low
		} else if high&0x30 != 0x30 {
			return counted(2)
		}
		return counted(1)
	}
	return fixedBytes[kind]
}

// share returns the rows that go to one of several streams.
func (s statement) share(stream, streams int) statement {
	return slices.DeleteFunc(slices.Clone(s), func(r row) bool { return int(r.hash%uint32(streams)) != stream })
}

func (s statement) events() (events []event) {
	for i, r := range s {
		if i == 0 || r.table != s[i-1].table {
			events = append(events, r.table.tableMap)
		}
		if i == 0 || r.table != s[i-1].table || r.kind != s[i-1].kind || i%50 == 0 {
			present := slices.Repeat([]byte{0xff}, (r.table.columns()+7)/8)
			if r.kind == replication.UPDATE_ROWS_EVENTv2 {
				present = slices.Repeat(present, 2)
			}
			events = append(events, event{r.kind, slices.Concat(r.table.tableMap.body[:6], []byte{0, 0, 2, 0}, mysql.PutLengthEncodedInt(uint64(r.table.columns())), present)})
		}
		last := &events[len(events)-1]
		last.body = append(last.body, r.images...)
	}
	return events
}

package polardbx

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// fileBytes is small, so that every test meets rotations.
const fileBytes = 32 << 10

// stream is a series of binlog files.
type stream struct {
	name   string // empty for the global binlog
	format []byte

	mu     sync.Mutex
	files  [][]byte
	purged int
}

func newStream(name string, format []byte) *stream {
	s := &stream{name: name, format: format}
	s.rotate(uint32(time.Now().Unix()))
	return s
}

func (s *stream) fileName(i int) string {
	return strings.TrimPrefix(fmt.Sprintf("%s_binlog.%06d", s.name, i+1), "_")
}

// frame spells an event. One that is in no file has the end 0.
func frame(e event, when uint32, end int, checksum bool) []byte {
	size := replication.EventHeaderSize + len(e.body)
	if checksum {
		size += crc32.Size
	}
	raw := append(binary.LittleEndian.AppendUint32(nil, when), byte(e.kind))
	for _, field := range []int{1, size, end} {
		raw = binary.LittleEndian.AppendUint32(raw, uint32(field))
	}
	if raw = append(append(raw, 0, 0), e.body...); checksum {
		raw = binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	}
	return raw
}

func rotation(file string, offset int) event {
	return event{replication.ROTATE_EVENT, append(binary.LittleEndian.AppendUint64(nil, uint64(offset)), file...)}
}

func (s *stream) add(when uint32, e event) {
	file := &s.files[len(s.files)-1]
	*file = append(*file, frame(e, when, len(*file)+replication.EventHeaderSize+len(e.body)+crc32.Size, true)...)
}

func (s *stream) rotate(when uint32) {
	if len(s.files) > 0 {
		s.add(when, rotation(s.fileName(len(s.files)), 4))
	}
	s.files = append(s.files, slices.Clone(replication.BinLogFileHeader))
	s.add(when, event{replication.FORMAT_DESCRIPTION_EVENT, s.format})
}

func (s *stream) write(when uint32, events ...event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range events {
		s.add(when, e)
	}
	if len(s.files[len(s.files)-1]) > fileBytes {
		s.rotate(when)
	}
}

func (s *stream) snapshot() (files [][]byte, purged int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.files), s.purged
}

// Purge removes all that has been logged so far.
func (e *Emulator) Purge() {
	for _, s := range e.log.streams {
		s.mu.Lock()
		s.rotate(uint32(time.Now().Unix()))
		s.purged = len(s.files) - 1
		s.mu.Unlock()
	}
}

func backendPosition(status []string) mysql.Position {
	offset, _ := strconv.ParseUint(status[1], 10, 32)
	return mysql.Position{Name: status[0], Pos: uint32(offset)}
}

// timestamp returns a TSO above that of every transaction that has committed.
func (s *session) timestamp([]string) (*mysql.Result, error) {
	var file string
	var offset uint32
	if err := s.backend.DB.QueryRow("SHOW BINARY LOG STATUS").Scan(&file, &offset, new(string), new(string), new(string)); err != nil {
		return nil, err
	}
	for ; s.ctx.Err() == nil; time.Sleep(time.Millisecond) {
		s.log.clock.Lock()
		tso, reached := s.log.tick(), s.log.read >= sortable(file, offset)
		s.log.clock.Unlock()
		if reached {
			return table("TSO", []any{tso})
		}
	}
	return nil, s.ctx.Err()
}

func (s *session) showLog(match []string) (*mysql.Result, error) {
	if _, err := s.back.Execute("SHOW BINARY LOG STATUS"); err != nil { // for the rights
		return nil, err
	}
	var streams [][]any
	for _, one := range s.log.streams {
		files, purged := one.snapshot()
		last := len(files) - 1
		switch what := strings.ToUpper(match[1]); {
		case what == "BINARY STREAMS":
			streams = append(streams, []any{"group1", one.name, one.fileName(last), len(files[last])})
		case one.name != match[2]:
		case what == "MASTER STATUS":
			return table("File Position Binlog_Do_DB Binlog_Ignore_DB Executed_Gtid_Set", []any{one.fileName(last), len(files[last]), "", "", ""})
		default:
			var rows [][]any
			for i := purged; i <= last; i++ {
				rows = append(rows, []any{one.fileName(i), len(files[i])})
			}
			return table("LOG_NAME FILE_SIZE", rows...)
		}
	}
	if len(streams) < 2 {
		return nil, mysql.NewError(3009, "binlog multi stream is not support...")
	}
	return table("Group Stream File Position", streams[1:]...)
}

// HandleOtherCommand implements server.Handler. A dump ignores its flags, so it never ends.
func (s *session) HandleOtherCommand(command byte, data []byte) error {
	if command != mysql.COM_BINLOG_DUMP || s.log == nil {
		return mysql.NewDefaultError(mysql.ER_UNKNOWN_COM_ERROR)
	}
	if f := s.note("DUMP"); f != nil {
		return f.err
	}
	offset, name := int(binary.LittleEndian.Uint32(data)), string(data[10:])
	send := func(raw []byte) { _ = s.front.WritePacket(append(make([]byte, 5), raw...)) } // Flush reports a failure
	send(frame(rotation(name, offset), 0, 0, false))
	for _, one := range s.log.streams {
		files, purged := one.snapshot()
		for i := purged; i < len(files); i++ {
			if one.fileName(i) == name && offset >= 4 && offset <= len(files[i]) && s.knowsChecksums {
				if offset > 4 {
					send(frame(event{replication.FORMAT_DESCRIPTION_EVENT, one.format}, binary.LittleEndian.Uint32(files[i][4:]), 0, true))
				}
				return s.dump(one, i, offset, send)
			}
		}
	}
	return mysql.NewError(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, "binlog dump error!")
}

func (s *session) dump(from *stream, file, offset int, send func([]byte)) error {
	for idle := 1; s.ctx.Err() == nil; idle++ {
		files, _ := from.snapshot()
		for data := files[file]; offset < len(data); idle = 1 {
			size := int(binary.LittleEndian.Uint32(data[offset+9:]))
			send(data[offset : offset+size])
			offset += size
		}
		if file < len(files)-1 {
			file, offset = file+1, 4
			send(frame(rotation(from.fileName(file), offset), 0, 0, true))
			continue
		}
		if idle%4 == 0 {
			send(frame(event{replication.HEARTBEAT_EVENT, []byte(from.fileName(file))}, 0, offset, true))
		}
		if err := s.front.Flush(); err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return s.ctx.Err()
}

package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/checkpoint"
	"millrace/internal/fault"
	"millrace/source"
)

const (
	positionKey = "position"
	// moveKey holds the source.Start that an operator set.
	moveKey = "move"
	// firstOffset is where a binlog file's events begin.
	firstOffset = 4
)

// coordinates are a place in one server's binlog.
type coordinates struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	// tso is the last timestamp before here, in a binlog that has them. A head may be
	// known by that alone.
	tso uint64
}

func (c coordinates) String() string { return c.File + ":" + strconv.FormatInt(c.Offset, 10) }

// before orders files by length first, since their numbers outgrow six digits.
func (c coordinates) before(other coordinates) bool {
	if other.tso != 0 {
		return c.tso < other.tso
	}
	return cmp.Or(cmp.Compare(len(c.File), len(other.File)), strings.Compare(c.File, other.File), cmp.Compare(c.Offset, other.Offset)) < 0
}

func parseCoordinates(text string) (coordinates, error) {
	file, number, _ := strings.Cut(text, ":")
	offset, err := strconv.ParseInt(number, 10, 64)
	if err != nil || file == "" || offset < firstOffset {
		return coordinates{}, fault.Fix(fmt.Errorf("%q is not a binlog position", text), "write the file and the offset, such as binlog.000042:157")
	}
	return coordinates{File: file, Offset: offset}, nil
}

// position is a boundary between transactions. On the server that it was read
// from, the coordinates find it. On any other, only the GTID set can.
type position struct {
	Server string `json:"server"`
	coordinates
	// Created is when the file was begun. It tells the file from one of the same
	// name after a reset of the binlog.
	Created uint32 `json:"created,omitempty"`
	// GTIDs is nil unless every transaction before here has a GTID.
	GTIDs *string `json:"gtids,omitempty"`
	// Cut is set for a multi-stream binlog. The coordinates then only name the place.
	Cut *cut `json:"cut,omitempty"`
	// Applied counts the DDL at the head of the next transaction that has been
	// carried out: CREATE TABLE ... SELECT has its rows in the same transaction.
	Applied int `json:"applied,omitempty"`
	// AppliedIn names that transaction.
	AppliedIn string `json:"applied_in,omitempty"`
}

func (p position) String() string {
	if p.Cut != nil {
		return p.Cut.String()
	}
	var parts []string
	if p.File != "" {
		parts = append(parts, p.coordinates.String())
	}
	if p.GTIDs != nil {
		parts = append(parts, "gtid "+cmp.Or(*p.GTIDs, "(none)"))
	}
	return strings.Join(parts, ", ")
}

// Position implements source.Positioner.
func (*Source) Position(stored checkpoint.Entries) (string, error) {
	if entry := stored[moveKey]; entry != "" {
		start, err := checkpoint.Decode[source.Start](moveKey, entry)
		switch {
		case !start.Time.IsZero():
			return "to be moved to " + start.Time.Format(time.RFC3339), err
		default:
			return "to be moved to " + cmp.Or(start.Position, start.GTID, "the head"), err
		}
	}
	if stored[positionKey] == "" {
		return "none", nil
	}
	at, err := checkpoint.Decode[position](positionKey, stored[positionKey])
	return at.String(), err
}

// Move implements source.Positioner. The head is that of now, not of the next read.
func (s *Source) Move(start source.Start) (checkpoint.Entries, error) {
	if err := checkStart(start); err != nil {
		return nil, fault.Invalid(err)
	}
	if start.Position == "" && start.GTID == "" && start.Time.IsZero() && s.config.Mode != CopyOnly && s.config.StreamGroup == "" {
		ctx, cancel := context.WithTimeout(context.Background(), dumpPatience)
		defer cancel()
		from, err := s.connect(ctx, func(from *server) error {
			at, err := from.locate(ctx, start)
			if at.GTIDs != nil {
				start.GTID = *at.GTIDs
			}
			if start.GTID == "" && err == nil {
				at.coordinates, err = from.logEnd(ctx, from.Conn)
				start.Position = at.coordinates.String()
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		from.Close()
	}
	return checkpoint.Entries{moveKey: checkpoint.Encode(start)}, nil
}

func checkStart(start source.Start) error {
	switch {
	case start.Position != "" && start.GTID != "" || start.Position+start.GTID != "" && !start.Time.IsZero():
		return fault.Fix(errors.New("there is more than one place to start"), "give one of position, gtid and time")
	case start.Position != "":
		_, err := parseCoordinates(start.Position)
		return err
	case start.GTID != "":
		_, notMySQL := mysql.ParseMysqlGTIDSet(start.GTID)
		if _, notMariaDB := mysql.ParseMariadbGTIDSet(start.GTID); notMySQL != nil && notMariaDB != nil {
			return fault.Fix(fmt.Errorf("%q is not a GTID set", start.GTID), "write it as @@gtid_executed or @@gtid_binlog_pos shows it")
		}
	}
	return nil
}

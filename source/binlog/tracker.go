package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"millrace/ddl"
	"millrace/internal/dialect"
	"millrace/source/binlog/rows"
)

// tracker finds the boundaries of transactions, and keeps the position of the last.
// A transaction's GTID joins the set only at its end.
type tracker struct {
	from *server
	at   position      // without its GTIDs
	done mysql.GTIDSet // nil while it is not known
	// seeking says that the server is still passing over what the set holds, so
	// that the coordinates lie before the position.
	seeking bool

	// The open transaction.
	open    bool
	grouped bool // it has a BEGIN, so that its first statement does not end it
	xa      bool
	began   uint32
	mysqlID replication.GtidTaggedLogEvent
	mariaID replication.MariadbGTIDEvent
	idKind  replication.EventType

	// The statement of the last query event.
	statement ddl.Statement
	class     ddl.Class
}

func newTracker(from *server, at position) (*tracker, error) {
	t := &tracker{from: from, at: at, seeking: at.File == ""}
	t.at.Server, t.at.GTIDs = from.identity(), nil
	var err error
	if at.GTIDs != nil {
		t.done, err = from.parseGTIDs(*at.GTIDs)
	}
	return t, err
}

func (t *tracker) position() position {
	at := t.at
	if t.seeking {
		at.coordinates, at.Created = coordinates{}, 0
	}
	if t.done != nil {
		at.GTIDs = new(t.done.String())
	}
	return at
}

// name identifies the open transaction, on every server if it has a GTID.
func (t *tracker) name() string {
	switch t.idKind {
	case replication.MARIADB_GTID_EVENT:
		return t.mariaID.GTID.String()
	case replication.GTID_EVENT:
		return uuid.UUID(t.mysqlID.SID).String() + ":" + strconv.FormatInt(t.mysqlID.GNO, 10)
	case replication.GTID_TAGGED_LOG_EVENT:
		return fmt.Sprintf("%s:%s:%d", uuid.UUID(t.mysqlID.SID), t.mysqlID.Tag, t.mysqlID.GNO)
	}
	return t.at.coordinates.String()
}

// place describes the open transaction for an error.
func (t *tracker) place() string {
	if name := t.name(); name != t.at.coordinates.String() {
		return t.at.coordinates.String() + " (gtid " + name + ")"
	}
	return t.at.coordinates.String()
}

// observe takes in an event, and reports whether it ends a transaction. The caller
// then calls finish, once it is done with the event.
func (t *tracker) observe(e *event) (ends bool, err error) {
	switch e.kind {
	case replication.GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.MARIADB_GTID_EVENT:
		return false, t.begin(e)
	case replication.XID_EVENT, replication.XA_PREPARE_LOG_EVENT:
		return true, nil
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
		return t.query(e)
	case replication.ROTATE_EVENT:
		if e.end.File != t.at.File {
			t.at.Created = 0
		}
	case replication.HEARTBEAT_EVENT:
		t.seeking = false
	case replication.FORMAT_DESCRIPTION_EVENT:
		t.at.Created = e.time
	case replication.PREVIOUS_GTIDS_EVENT, replication.MARIADB_GTID_LIST_EVENT:
		if t.done == nil && t.from.hasGTIDs() && e.flags&replication.LOG_EVENT_ARTIFICIAL_F == 0 {
			err = t.learnGTIDs(e)
		}
	}
	if !t.open {
		t.at.coordinates = e.end
	}
	return false, err
}

func (t *tracker) begin(e *event) (err error) {
	if t.open {
		return fmt.Errorf("the transaction at %s has no end", t.place())
	}
	t.open, t.grouped, t.xa, t.began, t.idKind = true, false, false, e.time, e.kind
	switch e.kind {
	case replication.MARIADB_GTID_EVENT:
		const preparedXA = 64
		if len(e.body) < 13 {
			return rows.ErrDamaged
		}
		err = t.mariaID.Decode(e.body)
		t.mariaID.GTID.ServerID, t.grouped, t.xa = e.serverID, !t.mariaID.IsStandalone(), t.mariaID.Flags&preparedXA != 0
	case replication.GTID_TAGGED_LOG_EVENT:
		err = t.mysqlID.Decode(e.body)
		t.mysqlID.SID = bytes.Clone(t.mysqlID.SID)
	case replication.GTID_EVENT:
		if len(e.body) < 25 {
			return rows.ErrDamaged
		}
		t.mysqlID.SID, t.mysqlID.Tag = append(t.mysqlID.SID[:0], e.body[1:17]...), mysql.Tag{}
		t.mysqlID.GNO = int64(binary.LittleEndian.Uint64(e.body[17:]))
	}
	return err
}

func (t *tracker) query(e *event) (ends bool, err error) {
	if t.statement, err = parseQuery(t.from.dialect, e); err != nil {
		return false, err
	}
	if !t.open { // a server that logs no GTID events at all
		t.open, t.grouped, t.xa, t.began, t.idKind = true, false, false, e.time, replication.ANONYMOUS_GTID_EVENT
	}
	t.statement.InTransaction = t.grouped
	switch t.class = ddl.Classify(t.from.dialect, t.statement); t.class.Verb {
	case ddl.Begin, ddl.XAStart:
		t.grouped, t.xa = true, t.class.Verb == ddl.XAStart
		return false, nil
	case ddl.Commit, ddl.Rollback, ddl.XACommit, ddl.XARollback:
		return true, nil
	}
	return !t.grouped, nil
}

func (t *tracker) finish(e *event) {
	if t.at.Applied > 0 && t.at.AppliedIn == t.name() {
		t.at.Applied, t.at.AppliedIn = 0, ""
	}
	t.open, t.seeking, t.at.coordinates = false, false, e.end
	t.at.Cut = e.cut
	switch done := t.done.(type) {
	case *mysql.MysqlGTIDSet:
		if t.idKind == replication.ANONYMOUS_GTID_EVENT {
			t.done = nil
		} else {
			done.AddGTIDWithTag(uuid.UUID(t.mysqlID.SID), t.mysqlID.Tag, t.mysqlID.GNO)
		}
	case *mysql.MariadbGTIDSet:
		// The last one of a domain counts, even if its number is lower.
		done.Sets[t.mariaID.GTID.DomainID] = t.mariaID.GTID.Clone()
	}
}

// reached reports whether every transaction before the coordinates has ended.
func (t *tracker) reached(at coordinates) bool { return !t.at.before(at) }

// learnGTIDs reads the set that heads a file.
func (t *tracker) learnGTIDs(e *event) (err error) {
	if t.from.dialect.Flavor != dialect.MariaDB {
		var previous replication.PreviousGTIDsEvent
		if err = previous.Decode(e.body); err == nil {
			t.done, err = t.from.parseGTIDs(previous.GTIDSets)
		}
		return err
	}
	var list replication.MariadbGTIDListEvent
	set := &mysql.MariadbGTIDSet{Sets: map[uint32]*mysql.MariadbGTID{}}
	err = list.Decode(e.body)
	for _, id := range list.GTIDs { // a domain's newest comes last
		set.Sets[id.DomainID] = id.Clone()
	}
	t.done = set
	return err
}

package binlog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/dialect"
	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/source"
)

const gapFix = "run `millrace recopy` to copy every table again from the head, or `millrace position set` to accept the gap"

// adopt checks that the server's binlog goes on from a position. It returns the
// position without its coordinates if the GTIDs can find it.
func (s *server) adopt(ctx context.Context, at position) (position, error) {
	byGTID := at
	byGTID.coordinates, byGTID.Created = coordinates{}, 0
	usable := at.GTIDs != nil && s.hasGTIDs()
	if at.Server != s.identity() {
		if !usable {
			return at, fault.Fix(fmt.Errorf("%s is a different server (%s) from the one that the position %s is from (%s), and without GTIDs on both there is no way to find it there",
				s.Name, s.identity(), at, at.Server), "point source.address at the old server, or "+gapFix)
		}
		return byGTID, s.checkHistory(ctx, at)
	}
	if at.Cut != nil || s.config.StreamGroup != "" {
		return at, s.adoptStreams(ctx, at)
	}
	if at.File == "" && usable {
		return at, nil
	}
	files, err := s.files(ctx)
	if err != nil {
		return at, err
	}
	found := slices.IndexFunc(files, func(file coordinates) bool { return file.File == at.File })
	switch {
	case found >= 0 && at.Offset <= files[found].Offset:
		created, err := s.created(ctx, at.File)
		if err == nil && at.Created != 0 && created != at.Created {
			err = s.otherBinlog(at)
		}
		if usable {
			return byGTID, err
		}
		at.GTIDs = nil
		return at, err
	case found < 0 && at.before(files[0]) && usable: // the server knows whether anything in between is missing
		return byGTID, nil
	case found < 0 && at.before(files[0]):
		return at, fault.Fix(fmt.Errorf("%s has purged its binlog from the position %s up to %s, so there is a gap", s.Name, at, files[0].File), gapFix)
	}
	return at, s.otherBinlog(at)
}

// created returns when a file was begun.
func (s *server) created(ctx context.Context, file string) (uint32, error) {
	t, err := s.replay(ctx, fileStart(file), func(t *tracker, _ *event, _ bool) (bool, error) { return t.at.Created == 0, nil })
	if err != nil {
		return 0, err
	}
	return t.at.Created, nil
}

func (s *server) otherBinlog(at position) error {
	return fault.Fix(fmt.Errorf("the binlog of %s is not the one that the position %s is from: it was reset, or this is a different server with the same ID", s.Name, at),
		"point source.address at the old server, or "+gapFix)
}

// checkHistory refuses a server that lacks transactions which the target has. MySQL
// itself would just send its own.
func (s *server) checkHistory(ctx context.Context, at position) error {
	done, err := s.parseGTIDs(*at.GTIDs)
	if err != nil {
		return err
	}
	executed, err := s.executed(ctx, s.Conn)
	if err != nil {
		return err
	}
	related := s.dialect.Flavor == dialect.MariaDB // which checks that it has that very transaction
	if ours, ok := done.(*mysql.MysqlGTIDSet); ok {
		theirs, _ := executed.(*mysql.MysqlGTIDSet)
		for origin := range *ours {
			_, shared := (*theirs)[origin]
			related = related || shared
		}
	}
	switch {
	case !related || done.IsEmpty():
		return fault.Fix(fmt.Errorf("%s is a different server, and shares no transaction with the position %s", s.Name, at), "point source.address at the old server or its replica, or "+gapFix)
	case !executed.Contain(done):
		return fault.Transient(fault.Fix(fmt.Errorf("%s has only reached %s, and the target is at %s", s.Name, executed, at), "wait for it to catch up; if those transactions are lost, "+gapFix))
	}
	return nil
}

// resume opens a dump at a position that adopt returned. The events up to the
// position, if the dump has to start before it, are for the caller to pass over.
func (s *server) resume(ctx context.Context, at position, follow bool) (feed, error) {
	if s.dialect.Stamped() {
		return s.resumeStamped(ctx, at, follow)
	}
	if at.File == "" {
		done, err := s.parseGTIDs(*at.GTIDs)
		if err != nil {
			return nil, err
		}
		return s.dumpGTIDs(ctx, done, follow)
	}
	if at.Offset > math.MaxUint32 {
		at.Offset = firstOffset
	}
	return s.dumpFile(ctx, at.coordinates, follow)
}

// explainGap names what is lost when the server cannot send from a position.
func (s *server) explainGap(err error, at position) error {
	if mysqlconn.Code(err) != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG || fault.IsTransient(err) {
		return err
	}
	return fault.Fix(fmt.Errorf("the binlog after %s is purged, unreadable or not this server's, so there is a gap: %w", at, err), gapFix)
}

// replay calls see for each event from a position to the head, until it returns false.
func (s *server) replay(ctx context.Context, from position, see func(t *tracker, e *event, ends bool) (bool, error)) (*tracker, error) {
	t, err := newTracker(s, from)
	if err != nil {
		return nil, err
	}
	d, err := s.resume(ctx, from, false)
	if err != nil {
		return nil, err
	}
	err = visit(ctx, d, func(e *event) (bool, error) {
		if precedes(e, from.coordinates) {
			return true, nil
		}
		ends, err := t.observe(e)
		if err != nil {
			return false, err
		}
		more, err := see(t, e, ends)
		if ends {
			t.finish(e)
		}
		return more, err
	})
	return t, s.explainGap(err, from)
}

// precedes reports whether an event was sent only because no dump can start past 4 GiB.
func precedes(e *event, start coordinates) bool {
	return start.Offset > math.MaxUint32 && !start.before(e.end) && e.kind != replication.FORMAT_DESCRIPTION_EVENT
}

// locate finds the position that a start stands for.
func (s *server) locate(ctx context.Context, start source.Start) (position, error) {
	at := position{Server: s.identity()}
	var err error
	switch {
	case s.config.StreamGroup != "":
		return s.locateStreams(ctx, start)
	case start.GTID != "" && !s.hasGTIDs():
		err = fault.Fix(fmt.Errorf("%s has gtid_mode off", s.Name), "start from a position or a time")
	case start.GTID != "":
		at.GTIDs = &start.GTID
		if err = s.checkHistory(ctx, at); fault.IsTransient(err) && ctx.Err() == nil {
			err = errors.New(err.Error()) // a set that was typed is wrong, not early
		}
	case start.Position != "":
		return s.locateCoordinates(ctx, start.Position)
	case !start.Time.IsZero():
		return s.locateTime(ctx, start.Time)
	case s.hasGTIDs():
		return s.locateHead(ctx)
	default:
		at.coordinates, err = s.logEnd(ctx, s.Conn)
	}
	return at, err
}

// locateHead returns the head by GTID alone: no query gives it in both forms at once.
func (s *server) locateHead(ctx context.Context) (position, error) {
	executed, err := s.executed(ctx, s.Conn)
	if err != nil {
		return position{}, err
	}
	return position{Server: s.identity(), GTIDs: new(executed.String())}, nil
}

func (s *server) locateCoordinates(ctx context.Context, text string) (position, error) {
	want, err := parseCoordinates(text)
	if err != nil {
		return position{}, err
	}
	if _, err := s.adopt(ctx, position{Server: s.identity(), coordinates: want}); err != nil {
		return position{}, err
	}
	// From the file's start, for the GTIDs, and to be sure that this is a boundary.
	t, err := s.replay(ctx, fileStart(want.File), func(t *tracker, e *event, _ bool) (bool, error) {
		return e.end.before(want) || t.done == nil && !t.open && s.hasGTIDs(), nil
	})
	if err != nil {
		return position{}, err
	}
	if t.open || t.at.coordinates.String() != want.String() && want.Offset > fileHeaderBytes {
		return position{}, fault.Fix(fmt.Errorf("%s is not between two transactions", want), "give the offset at which one starts, such as %s", t.at.coordinates)
	}
	return t.position(), nil
}

// fileHeaderBytes is within the events that head a file, before any transaction.
const fileHeaderBytes = 256

func fileStart(file string) position {
	return position{coordinates: coordinates{File: file, Offset: firstOffset}}
}

func (s *server) locateTime(ctx context.Context, when time.Time) (position, error) {
	files, err := s.files(ctx)
	if err != nil {
		return position{}, err
	}
	var created uint32
	later := sort.Search(len(files), func(i int) bool {
		if err == nil {
			created, err = s.created(ctx, files[i].File)
		}
		return int64(created) >= when.Unix()
	})
	if err != nil {
		return position{}, err
	}
	if later == 0 && int64(created) > when.Unix() && !strings.HasSuffix(files[0].File, ".000001") {
		return position{}, fault.Fix(fmt.Errorf("the binlog of %s begins at %s, after %s, so there is a gap", s.Name,
			time.Unix(int64(created), 0).UTC().Format(time.RFC3339), when.Format(time.RFC3339)), "start from a later time, or copy the tables")
	}
	t, err := s.replay(ctx, fileStart(files[max(later-1, 0)].File), func(t *tracker, _ *event, _ bool) (bool, error) {
		return !t.open || int64(t.began) < when.Unix(), nil
	})
	if err != nil {
		return position{}, err
	}
	return t.position(), nil
}

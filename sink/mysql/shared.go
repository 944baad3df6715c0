package mysql

import (
	"context"
	"maps"
	"strconv"
	"strings"

	"millrace/checkpoint"
	"millrace/sink"
)

// The members of a group share an epoch. Their commits take turns on the owner's row,
// and each compares entries in place of the counter. The named lock, which an exclusive
// owner holds for life, is held only while a member opens the sink or runs a DDL.

// sharedKey holds the epoch that is a group's.
const sharedKey = "sink/shared"

// frozenSeconds ends the session of a member that has stopped in the middle of a
// transaction, whose locks the others may need. A live one is never silent that long.
const frozenSeconds = "30"

// join claims the sink for a member, and leaves it holding the named lock.
func (s *session) join(ctx context.Context, held int64) (checkpoint.State, error) {
	state, err := s.store.load(ctx, s.server, "")
	if err == nil && !isShared(state) {
		_, err = s.store.claim(ctx, s.server, sink.Claim{Epoch: held, Shared: true})
	} else if err == nil {
		err = s.awaitLock(ctx, held)
	}
	if err == nil {
		err = s.Exec(ctx, "SET wait_timeout = "+frozenSeconds)
	}
	if err == nil {
		state, err = s.store.load(ctx, s.server, "")
	}
	switch {
	case err != nil:
		return state, err
	case held != 0 && held != state.Epoch:
		return state, checkpoint.ErrFenced
	case !isShared(state):
		return state, checkpoint.ErrStale
	}
	s.seen = maps.Clone(state.Entries)
	return state, nil
}

func isShared(state checkpoint.State) bool {
	return state.Entries[sharedKey] == strconv.FormatInt(state.Epoch, 10)
}

// awaitLock waits for another member's DDL, unless the group has lost its epoch.
func (s *session) awaitLock(ctx context.Context, epoch int64) error {
	for {
		got, err := s.Value(ctx, "SELECT GET_LOCK("+s.store.lock()+", 2)")
		if got == "1" || err != nil {
			return err
		}
		switch state, err := s.store.load(ctx, s.server, ""); {
		case err != nil:
			return err
		case epoch != 0 && epoch != state.Epoch:
			return checkpoint.ErrFenced
		case !isShared(state):
			return checkpoint.ErrStale
		}
	}
}

func (s *session) unlock(ctx context.Context) error {
	return s.Exec(ctx, "DO RELEASE_LOCK("+s.store.lock()+")")
}

// expectSeen fails if another member has changed an entry of the update, or anything
// but offsets: the tables may then no longer be as this one knows them.
func (s *session) expectSeen(stored checkpoint.State, update checkpoint.Entries) error {
	if stored.Epoch != s.version.Epoch {
		return checkpoint.ErrFenced
	}
	for _, entries := range []checkpoint.Entries{stored.Entries, s.seen} {
		for key := range entries {
			_, updated := update[key]
			if stored.Entries[key] != s.seen[key] && (updated || key != checkpoint.StopKey && !strings.HasPrefix(key, checkpoint.OffsetPrefix)) {
				return checkpoint.ErrStale
			}
		}
	}
	return nil
}

// lockVersion takes this member's turn to commit.
func (s *session) lockVersion(ctx context.Context, update checkpoint.Entries) error {
	var stored checkpoint.State
	var err error
	if stored.Version, err = s.store.version(ctx, s.server, " FOR UPDATE"); err == nil {
		// Without a lock, this would read the snapshot of the transaction.
		stored.Entries, err = s.store.entries(ctx, s.server, " LOCK IN SHARE MODE")
	}
	if err == nil {
		err = s.expectSeen(stored, update)
	}
	if err == nil {
		s.version = stored.Version
		s.seen.Apply(update)
	}
	return err
}

// checkSeen is expectSeen outside a transaction.
func (s *session) checkSeen(ctx context.Context, update checkpoint.Entries) error {
	stored, err := s.store.load(ctx, s.server, "")
	if err != nil {
		return err
	}
	return s.expectSeen(stored, update)
}

package mysql

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/dialect"
)

// One session inserts on one core of the server, so the copied rows of a large table
// go through several. They commit just ahead of the checkpoint. That is safe in a
// keyed table that nobody reads yet: after a crash the stream replays every change
// since the checkpoint, and the copy reads those rows again.

const (
	loaders = 4
	// loadRows is the least that is worth spreading.
	loadRows = 4000
)

func (s store) loaderLock(n int) string { return dialect.Text("millrace." + s.digest(strconv.Itoa(n))) }

// loadsAhead reports whether a table's copied rows may go in before its other changes.
func (s *session) loadsAhead(t *table) bool {
	l := t.layout
	if !s.rebuilds[l.schema.Table].Bare || len(l.schema.Key) == 0 || l.replaces || l.schema.Retains || t.mirror != "" {
		return false
	}
	// A pending delete of another spelling of a text key would remove the copied row.
	return !slices.ContainsFunc(l.schema.Key, func(i int) bool { return l.schema.Columns[i].Type == change.String }) ||
		!slices.ContainsFunc(t.rows, func(row pendingRow) bool { return !row.copied })
}

// load takes copied rows out of the buffer and commits them. The session's own
// transaction must not be open, or its locks could hold the loaders up for good.
func (s *session) load(ctx context.Context) error {
	type share struct {
		table *table
		rows  []pendingRow
	}
	var shares []share
	for _, t := range s.dirty {
		if len(t.rows) < loadRows || !s.loadsAhead(t) {
			continue
		}
		copied := slices.DeleteFunc(slices.Clone(t.rows), func(row pendingRow) bool { return !row.copied })
		t.rows = slices.DeleteFunc(t.rows, func(row pendingRow) bool { return row.copied })
		clear(t.byKey)
		// Shards arrive interleaved, and loaders that shared a key range would deadlock.
		slices.SortStableFunc(copied, func(a, b pendingRow) int { return strings.Compare(a.order, b.order) })
		shares = append(shares, share{t, copied})
	}
	if len(shares) == 0 {
		return nil
	}
	if err := s.openLoaders(ctx); err != nil {
		return err
	}
	// Rows that arrive in key order fill their pages. So a table goes to one loader,
	// unless that would leave the others idle.
	total := 0
	for _, whole := range shares {
		total += len(whole.rows)
	}
	work := make(chan share, len(shares)*loaders)
	for _, whole := range shares {
		parts := min(max(len(whole.rows)*len(s.loaders)/total, 1), loaders)
		for rows := range slices.Chunk(whole.rows, len(whole.rows)/parts+1) {
			work <- share{whole.table, rows}
		}
	}
	close(work)
	group, ctx := errgroup.WithContext(ctx)
	for _, loader := range s.loaders {
		loader.buffer, loader.version = s.buffer, s.version
		group.Go(func() error {
			for next := range work {
				if err := loader.ensureOpen(ctx); err != nil {
					return err
				}
				if err := loader.insert(ctx, next.table, next.rows); err != nil {
					return err
				}
			}
			return loader.commitIfOwner(ctx)
		})
	}
	return group.Wait()
}

// commitIfOwner commits a loader's rows while it keeps the version from changing.
func (s *session) commitIfOwner(ctx context.Context) error {
	if !s.open {
		return nil
	}
	stored, err := s.store.version(ctx, s.server, " LOCK IN SHARE MODE")
	if err != nil {
		return err
	}
	if err := s.version.Expect(stored); err != nil {
		return err
	}
	s.open = false
	return s.Exec(ctx, "COMMIT")
}

// openLoaders gives each its named lock, by which a successor finds and ends it.
func (s *session) openLoaders(ctx context.Context) error {
	for len(s.loaders) < loaders {
		to, err := s.connect(ctx)
		if err != nil {
			return err
		}
		s.loaders = append(s.loaders, &session{Sink: s.Sink, server: to})
		got, err := to.Value(ctx, "SELECT GET_LOCK("+s.store.loaderLock(len(s.loaders))+", 10)")
		if err != nil {
			return err
		}
		if got != "1" {
			return checkpoint.ErrStale
		}
	}
	return nil
}

func (s *session) closeLoaders() {
	for _, loader := range s.loaders {
		loader.Close()
	}
	s.loaders = nil
}

// Close implements sink.Session.
func (s *session) Close() {
	s.closeLoaders()
	s.server.Close()
}

package iceberg

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/sink"
	"millrace/sink/lake"
)

type session struct {
	*Sink
	ledger *ledger
	claim  sink.Claim
	// held has the version and the entries as the session last read or wrote them.
	held state
	// published is the last decision that is known to be in its tables.
	published int64

	writer *lake.Writer
	tables map[change.TableName]*target // by the lake's name
}

func (s *session) Pace() sink.Pace { return s.config.Lake.Pace(s.writer) }

// targetOf returns the loaded table that rows of a schema go to.
func (s *session) targetOf(ctx context.Context, schema *change.Schema) (*target, error) {
	name, err := s.config.nameOf(schema.Table)
	if err != nil {
		return nil, err
	}
	t := s.tables[name]
	if t == nil {
		// A table that waits for its copy is not declared, and may still be purged.
		if t, err = s.known(ctx, name, schema); err != nil {
			return nil, inTable(name, err)
		}
		s.tables[name] = t
	}
	t.dirty = true
	return t, inTable(name, t.open(ctx, s.writer))
}

// known returns a table that the pipeline has written before.
func (s *session) known(ctx context.Context, name change.TableName, definition *change.Schema) (*target, error) {
	v, err := s.ledger.catalog.load(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	stored := s.ledger.Tables[name.Key()]
	t := &target{name: name, definition: definition, settings: s.config.settingsOf(name), version: v, copy: stored.Copy}
	return t, checkWhole(v, s.ledger, stored)
}

func (s *session) Write(ctx context.Context, batch *change.Batch) error {
	for changes := batch.Changes; len(changes) > 0; {
		n := 1
		for n < len(changes) && changes[n].Schema == changes[0].Schema {
			n++
		}
		t, err := s.targetOf(ctx, changes[0].Schema)
		if err != nil {
			return err
		}
		if err := t.rows.Write(ctx, batch, changes[:n]); err != nil {
			return fmt.Errorf("table %s, from %s near offset %d: %w", t.name, batch.Stream, changes[0].Offset, err)
		}
		if erasesShard(&changes[n-1]) {
			t.purge = time.Now().UTC()
			if err := t.rows.Scrub(ctx); err != nil {
				return inTable(t.name, err)
			}
		}
		changes = changes[n:]
	}
	return nil
}

// erasesShard reports whether a change may remove rows for a new mask to hide. A
// merged table is not rebuilt, but loses one shard's rows at a time, by cascades that
// stem from no event.
func erasesShard(c *change.Change) bool {
	return c.Op == change.Cascade && c.After == nil && c.Time == 0 && c.Schema.Retains && slices.ContainsFunc(c.Schema.Columns, isComputed)
}

func isComputed(c change.Column) bool { return c.Computed }

// Find implements sink.Finder.
func (s *session) Find(ctx context.Context, cascade *change.Change, into *change.Batch) error {
	t, err := s.targetOf(ctx, cascade.Schema)
	if err != nil {
		return err
	}
	return inTable(t.name, t.rows.Find(ctx, cascade, into))
}

// proposal is an intent, with what the session has if it is decided.
type proposal struct {
	intent
	target   *target
	contents *contents // of the intent's snapshot
	schema   int       // the table's current one
}

func (t *target) propose() *proposal {
	p := &proposal{target: t, schema: t.version.CurrentSchema().ID}
	p.intent = intent{Table: t.name, UUID: t.version.uuid(), From: p.schema, Copy: t.copy}
	return p
}

func (s *session) Commit(ctx context.Context, update checkpoint.Entries) error {
	if err := s.writer.Flush(ctx); err != nil {
		return err
	}
	var dirty []*target
	for _, t := range s.tables {
		if t.dirty {
			dirty = append(dirty, t)
		}
	}
	err := s.decide(ctx, update, false, func() ([]*proposal, error) {
		for _, t := range dirty { // one by one, since they share the writer
			if err := t.refresh(ctx, s.ledger); err != nil {
				return nil, inTable(t.name, err)
			}
		}
		proposals := make([]*proposal, len(dirty))
		return proposals, inParallel(dirty, func(i int, t *target) (err error) {
			proposals[i], err = t.proposeChanges(ctx)
			return inTable(t.name, err)
		})
	})
	for _, t := range dirty {
		if t.dirty, t.purge = false, (time.Time{}); err == nil {
			err = s.maintain(ctx, t)
		}
	}
	return err
}

// proposeChanges returns nil if the changes have come to nothing.
func (t *target) proposeChanges(ctx context.Context) (_ *proposal, err error) {
	p := t.propose()
	p.Purge = t.purge
	if p.Snapshot, p.contents, err = t.stage(ctx, t.version.Metadata, nil, false); p.Snapshot == nil {
		return nil, err
	}
	columns := t.layout.Schema.Columns
	for _, at := range t.layout.Schema.Key {
		p.Key = append(p.Key, columns[at].ID)
	}
	if p.Base = t.contents.list; t.layout.Version >= 0 {
		p.Version = columns[t.layout.Version].ID
	}
	return p, nil
}

// owns checks the stored state against the one that the session holds. It reports
// whether the update would change anything.
func (s *session) owns(update checkpoint.Entries, tolerant bool) (changes bool, _ error) {
	stored := s.ledger.state
	switch {
	case stored.Epoch != s.held.Epoch:
		return false, checkpoint.ErrFenced
	case stored.Amendments != s.held.Amendments, !s.claim.Shared && stored.Counter != s.held.Counter:
		return false, checkpoint.ErrStale
	}
	for key, value := range update {
		now := stored.Entries[key]
		if now != s.held.Entries[key] && (!tolerant || now != value) {
			return false, checkpoint.ErrStale
		}
		changes = changes || now != value
	}
	return changes, nil
}

// decide stores the update with the proposals that prepare makes, of which any may be
// nil, and publishes them. With nothing to store it only checks the ownership. A
// tolerant decision accepts entries that already have their new value.
func (s *session) decide(ctx context.Context, update checkpoint.Entries, tolerant bool, prepare func() ([]*proposal, error)) error {
	var proposals []*proposal
	tried := false
	err := s.ledger.update(ctx, func() (*state, error) {
		changes, err := s.owns(update, tolerant)
		if err == nil && tried && !changes && !tolerant {
			err = checkpoint.ErrStale // no entry tells whether the last attempt has landed
		}
		if err == nil {
			err = s.rollForward(ctx)
		}
		if err != nil {
			return nil, err
		}
		made, err := prepare()
		if err != nil {
			return nil, err
		}
		next := s.ledger.with(update)
		proposals, next.Pending, tried = nil, nil, true
		s.noteMaintenance(next)
		for _, p := range made {
			if p != nil {
				proposals = append(proposals, p)
				p.enter(next)
			}
		}
		if !changes && len(proposals) == 0 {
			return nil, nil
		}
		return next, nil
	})
	if err != nil {
		return err
	}
	s.held.Version = s.ledger.Version
	s.held.Entries.Apply(update)
	if len(proposals) == 0 {
		return nil
	}
	versions := make([]*version, len(proposals))
	err = inParallel(proposals, func(i int, p *proposal) (err error) {
		versions[i], err = s.publish(ctx, &p.intent, p.target.version)
		return err
	})
	if err != nil {
		return err
	}
	for i, p := range proposals {
		s.settle(p, versions[i])
	}
	s.published = s.ledger.Counter
	return nil
}

// enter adds the proposal to the state that decides it.
func (p *proposal) enter(next *state) {
	p.Commit, next.Pending = next.Counter, append(next.Pending, &p.intent)
	stored := next.Tables[p.Table.Key()]
	if delete(next.Tables, p.Table.Key()); p.Drop {
		return
	}
	if stored.UUID != p.UUID {
		stored = record{UUID: p.UUID, Swept: time.Now().UTC()}
	}
	stored.Commit, stored.Copy, stored.Schema, stored.List = p.Commit, p.Copy, p.schema, listOf(p.target.version.CurrentSnapshot())
	if p.Snapshot != nil && p.Copy == nil {
		stored.List = p.Snapshot.ManifestList
	}
	next.Tables[p.Table.Key()] = stored
}

// settle brings a target up to date with its published proposal.
func (s *session) settle(p *proposal, v *version) {
	t := p.target
	if t.version = v; t.rows == nil {
		return
	}
	if zeros := t.rows.ZeroDates; zeros > 0 {
		s.log.Warn("zero dates were stored as NULL", "table", t.name.String(), "count", zeros)
		t.rows.ZeroDates = 0
	}
	if p.Snapshot == nil || listOf(v.SnapshotByID(p.Snapshot.SnapshotID)) != p.Snapshot.ManifestList {
		t.unload() // it was rebased
		return
	}
	t.committed(p.contents)
}

func (t *target) committed(next *contents) {
	t.contents = next
	t.rows.Committed()
	t.partitions.forget()
}

func (s *session) Close() {
	s.writer.Close()
	for _, t := range s.tables {
		t.unload()
	}
}

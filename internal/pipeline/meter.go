package pipeline

import (
	"slices"
	"sync"
	"time"

	"millrace/internal/change"
)

// Stats is what a run has done so far.
type Stats struct {
	// Written counts changes handed to the sink, and Committed those it has stored.
	Written, Committed, Rejected int64
	// Lag is the age of the oldest event that is not written yet.
	Lag time.Duration
	// Backlog counts unread records, for a source that knows.
	Backlog int64
	// Copies lists the tables that are being copied; Copied counts those done.
	Copies []change.CopyProgress
	Copied int
}

// Meter gathers Stats for any goroutine to read. The zero Meter is ready.
type Meter struct {
	mu     sync.Mutex
	stats  Stats
	oldest time.Time
}

// Stats returns the current figures.
func (m *Meter) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.stats
	stats.Copies = slices.Clone(stats.Copies)
	if !m.oldest.IsZero() {
		stats.Lag = max(time.Since(m.oldest), 0)
	}
	return stats
}

func (m *Meter) rejected(records int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.Rejected += int64(records)
}

func (m *Meter) written(rows int, source change.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.Written += int64(rows)
	m.oldest, m.stats.Backlog = source.Lag, source.Backlog
	progress := source.Copy
	if progress == nil {
		return
	}
	at := slices.IndexFunc(m.stats.Copies, func(c change.CopyProgress) bool { return c.Table == progress.Table })
	if at < 0 {
		at, m.stats.Copies = len(m.stats.Copies), append(m.stats.Copies, *progress)
	}
	m.stats.Copies[at] = *progress
	if progress.Done {
		m.stats.Copies = slices.Delete(m.stats.Copies, at, at+1)
		m.stats.Copied++
	}
}

func (m *Meter) committed(rows int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.Committed += int64(rows)
}

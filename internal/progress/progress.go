// Package progress shows how a run is doing: as bars and a status line on a
// terminal, and as log lines anywhere else.
package progress

import (
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"millrace/internal/pipeline"
)

const (
	redrawEvery = 200 * time.Millisecond
	logEvery    = 10 * time.Second
	// rateWindow is the time over which the rate is averaged.
	rateWindow = 3 * time.Second
)

// Display owns standard error during a run. Logs are written through it, so that
// they appear above the bars.
type Display struct {
	io.Writer
	bars    *bars // nil unless the output is a terminal
	stop    chan struct{}
	watcher sync.WaitGroup
}

// New returns a display that writes to out.
func New(out io.Writer) *Display {
	d := &Display{Writer: out, stop: make(chan struct{})}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		d.bars = newBars(out)
		d.Writer = d.bars
	}
	return d
}

// Watch reports the figures until Close, and a total then.
func (d *Display) Watch(stats func() pipeline.Stats, log *slog.Logger) {
	every := logEvery
	if d.bars != nil {
		every = redrawEvery
	}
	d.watcher.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		started := time.Now()
		samples := []sample{{started, 0}}
		for {
			select {
			case <-d.stop:
				if total := stats(); total.Committed+total.Rejected > 0 {
					log.Info("finished", "rows", total.Committed, "dirty", total.Rejected, "took", time.Since(started).Round(time.Millisecond))
				}
				return
			case now := <-ticker.C:
				current := stats()
				for len(samples) > 1 && now.Sub(samples[1].at) >= rateWindow {
					samples = samples[1:]
				}
				rate := int64(float64(current.Written-samples[0].rows) / now.Sub(samples[0].at).Seconds())
				samples = append(samples, sample{now, current.Written})
				if d.bars != nil {
					d.bars.update(current, rate)
				} else {
					logStats(log, current, rate)
				}
			}
		}
	})
}

type sample struct {
	at   time.Time
	rows int64
}

func logStats(log *slog.Logger, stats pipeline.Stats, rate int64) {
	for _, c := range stats.Copies {
		log.Info("copying", "table", c.Table.String(), "rows", c.Rows, "estimate", c.Estimate)
	}
	log.Info("progress", "rows", stats.Committed, "rows_per_second", rate, "lag", stats.Lag.Round(time.Millisecond),
		"backlog", stats.Backlog, "dirty", stats.Rejected)
}

// Close ends the reports and gives the terminal back.
func (d *Display) Close() {
	close(d.stop)
	d.watcher.Wait()
	if d.bars != nil {
		d.bars.close()
	}
}

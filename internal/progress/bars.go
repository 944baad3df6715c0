package progress

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"millrace/internal/change"
	"millrace/internal/pipeline"
)

// bars draws one bar for each table that is being copied, above a status line.
type bars struct {
	*mpb.Progress
	tables map[change.TableName]*mpb.Bar
	status *mpb.Bar
	line   atomic.Pointer[string]
}

func newBars(out io.Writer) *bars {
	b := &bars{Progress: mpb.New(mpb.WithOutput(out), mpb.WithWidth(40), mpb.WithRefreshRate(redrawEvery)), tables: map[change.TableName]*mpb.Bar{}}
	b.line.Store(new("starting"))
	b.status = b.New(0, mpb.NopStyle(), mpb.BarPriority(math.MaxInt32),
		mpb.PrependDecorators(decor.Any(func(decor.Statistics) string { return *b.line.Load() })))
	return b
}

func (b *bars) update(stats pipeline.Stats, rate int64) {
	for table, bar := range b.tables {
		if !slices.ContainsFunc(stats.Copies, func(c change.CopyProgress) bool { return c.Table == table }) {
			bar.Abort(true)
			delete(b.tables, table)
		}
	}
	for _, c := range stats.Copies {
		if b.tables[c.Table] == nil {
			b.tables[c.Table] = b.AddBar(0,
				mpb.PrependDecorators(decor.Name(strings.Trim(strconv.QuoteToGraphic(c.Table.String()), `"`), decor.WCSyncSpaceR)),
				mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace), decor.Any(func(s decor.Statistics) string {
					return fmt.Sprintf("  %s of about %s rows", grouped(s.Current), grouped(s.Total))
				})))
		}
		b.tables[c.Table].SetTotal(max(c.Estimate, c.Rows+1), false)
		b.tables[c.Table].SetCurrent(c.Rows)
	}
	b.line.Store(new(statusLine(stats, rate)))
}

func statusLine(stats pipeline.Stats, rate int64) string {
	line := fmt.Sprintf("%s rows committed  %s rows/s  lag %s", grouped(stats.Committed), grouped(rate), stats.Lag.Round(100*time.Millisecond))
	for _, extra := range []struct {
		n    int64
		noun string
	}{{stats.Backlog, "unread"}, {stats.Rejected, "dirty"}, {int64(stats.Copied), "copied"}} {
		if extra.n > 0 {
			line += fmt.Sprintf("  %s %s", grouped(extra.n), extra.noun)
		}
	}
	return line
}

// grouped writes a count with commas between its thousands.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func (b *bars) close() {
	for _, bar := range b.tables {
		bar.Abort(true)
	}
	b.status.Abort(true)
	b.Wait()
}

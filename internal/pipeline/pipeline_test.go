package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink"
	"millrace/source"
)

// transactionBatches is how many batches, of one row each, a transaction spans.
const transactionBatches = 3

// counter is a source of the numbers up to end. It fails where fail says so.
type counter struct {
	end     int64
	weight  int
	fail    func(next int64) error
	emitted atomic.Int64
}

var numbers = &change.Schema{Table: change.TableName{Database: "d", Name: "t"}, Columns: []change.Column{{ID: 1, Name: "n", Type: change.Long}}}

func (*counter) Check(context.Context) source.Report {
	return source.Report{Tables: []*change.Schema{numbers}}
}

func (c *counter) Read(_ context.Context, request source.Request, emit func(*change.Batch) error) error {
	declare := change.NewBatch()
	declare.DDL = &change.DDL{Tables: []change.TableChange{{Action: change.Declare, After: numbers}}}
	err := emit(declare)
	for n, _ := strconv.ParseInt(request.From["next"], 10, 64); n < c.end && err == nil; n++ {
		if c.fail != nil {
			if err := c.fail(n); err != nil {
				return err
			}
		}
		batch := change.NewBatch()
		batch.Hold(c.weight)
		batch.Changes = append(batch.Changes, change.Change{Op: change.Insert, Schema: numbers, After: change.Row{change.IntValue(n)}})
		if batch.Partial = (n+1)%transactionBatches != 0; !batch.Partial {
			batch.Mark("next", strconv.FormatInt(n+1, 10))
		}
		err = emit(batch)
		c.emitted.Add(1)
	}
	return err
}

// memory is a sink and its session. A commit that reply fails has landed all the same.
type memory struct {
	sink.Sink
	state         checkpoint.State
	rows, pending []int64
	reply         func() error
	gate          chan struct{} // holds writes up until it is closed
	torn          bool
}

func (m *memory) Check(context.Context, []*change.Schema) []error { return nil }
func (m *memory) View(context.Context) (sink.View, error)         { return nil, errors.ErrUnsupported }
func (m *memory) Pace() sink.Pace                                 { return sink.Pace{Full: len(m.pending) > 10} }
func (m *memory) Close()                                          { m.pending = nil }

func (m *memory) Open(_ context.Context, claim sink.Claim) (_ sink.Session, _ checkpoint.State, err error) {
	m.state.Version, err = m.state.Claim(claim.Epoch)
	return m, checkpoint.State{Version: m.state.Version, Entries: maps.Clone(m.state.Entries)}, err
}

func (m *memory) Write(_ context.Context, batch *change.Batch) error {
	if m.gate != nil {
		<-m.gate
	}
	for _, c := range batch.Changes {
		m.pending = append(m.pending, c.After[0].Int())
	}
	return nil
}

func (m *memory) Alter(ctx context.Context, _ *change.DDL, update checkpoint.Entries) error {
	return m.Commit(ctx, update)
}

func (m *memory) Commit(_ context.Context, update checkpoint.Entries) error {
	m.state.Entries.Apply(update)
	m.rows, m.pending = append(m.rows, m.pending...), nil
	if m.torn = m.torn || len(m.rows)%transactionBatches != 0; m.reply != nil {
		return m.reply()
	}
	return nil
}

func run(t *testing.T, from *counter, to *memory) error {
	to.state.Entries = checkpoint.Entries{}
	p := &Pipeline{Name: "test", Source: from, Sink: to, Log: slog.New(slog.DiscardHandler)}
	return p.Run(t.Context(), Options{})
}

func (m *memory) holds(t *testing.T, count int) {
	t.Helper()
	if len(m.rows) != count || m.torn {
		t.Fatalf("%d rows, want %d; a commit split a transaction: %v", len(m.rows), count, m.torn)
	}
	for i, n := range m.rows {
		if n != int64(i) {
			t.Fatalf("row %d is %d", i, n)
		}
	}
}

var errCut = fault.Transient(errors.New("cut"))

func TestEveryRowLandsOnceWhateverFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sometimes := func(seed uint64, oneIn int) func() error {
			random := rand.New(rand.NewPCG(seed, 0))
			return func() error {
				if random.IntN(oneIn) == 0 {
					return errCut
				}
				return nil
			}
		}
		cut := sometimes(1, 200)
		to := &memory{reply: sometimes(2, 10)}
		if err := run(t, &counter{end: 3000, fail: func(int64) error { return cut() }}, to); err != nil {
			t.Fatal(err)
		}
		to.holds(t, 3000)
	})
}

func TestAStopCommitsAllThatCameBeforeIt(t *testing.T) {
	cause, to := errors.New("not handled"), &memory{}
	err := run(t, &counter{end: 300, fail: func(next int64) error { return map[int64]error{150: cause}[next] }}, to)
	if !errors.Is(err, cause) {
		t.Fatalf("got %v", err)
	}
	to.holds(t, 150)
}

func TestALoserStaysOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &memory{}
		to.reply = func() error {
			to.state.Epoch++
			return errCut
		}
		if err := run(t, &counter{end: 300}, to); !errors.Is(err, checkpoint.ErrFenced) {
			t.Fatalf("got %v", err)
		}
		to.holds(t, 0)
	})
}

func TestASlowSinkHoldsTheSourceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const weight = 1 << 20
		from, to := &counter{end: 300, weight: weight}, &memory{gate: make(chan struct{})}
		done := make(chan error)
		go func() { done <- run(t, from, to) }()
		synctest.Wait()
		if queued := from.emitted.Load() * weight; queued == 0 || queued > queueBytes {
			t.Errorf("%d bytes are queued", queued)
		}
		close(to.gate)
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		to.holds(t, 300)
	})
}

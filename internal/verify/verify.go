// Package verify compares a target with its processed source while both are written.
//
// It reads the target at one moment, with the checkpoint of that moment. It then runs
// the pipeline from that checkpoint into a sink of its own, and has the source read
// every table again on the way. A key that the stream changed meanwhile is left out:
// the pipeline is about to write its whole row. Every other row must be the same on
// both sides, however far the pipeline lags.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"time"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/source"
)

// Auditor is a source that can be verified against.
type Auditor interface {
	source.Source
	// Audit is Read with every table copied once more, as change.Copy rows and no
	// more. A table's events come from request.From until its rows are all emitted.
	// For a table without a key they end exactly where its rows were read.
	Audit(ctx context.Context, request source.Request, emit func(*change.Batch) error) error
}

// Result is the verdict on one target table.
type Result struct {
	Table   change.TableName   `json:"-"`
	Sources []change.TableName `json:"-"`
	// Rows counts the target's rows.
	Rows int64 `json:"rows"`
	// Differing counts the rows that differ, and Differences lists the first of them.
	Differing   int64        `json:"differing"`
	Differences []Difference `json:"differences,omitempty"`
	// Exempt says why the table was not compared.
	Exempt string `json:"exempt,omitempty"`
}

// Difference is a row that is not the same on both sides.
type Difference struct {
	// Key is as the target has it, and is empty for a table without one.
	Key  string `json:"key,omitempty"`
	Kind Kind   `json:"kind"`

	identity string // the key with both digests
}

// Kind is how a row differs.
type Kind string

// The kinds of difference, as seen on the target.
const (
	Missing Kind = "missing"
	Extra   Kind = "extra"
	Changed Kind = "changed"
)

const (
	// listed is how many differences of a table are kept.
	listed = 10_000
	// patience is how long verification waits for a pipeline that is behind.
	patience = time.Minute
)

// Run verifies every table of a pipeline.
//
// A DDL or a cascade that the target has not had yet changes rows that no event
// names. A table that it may have made differ is compared again, once the pipeline
// has passed it. A difference counts if it is there both times.
func Run(ctx context.Context, p *pipeline.Pipeline) ([]Result, error) {
	auditor, ok := p.Source.(Auditor)
	if !ok {
		return nil, fault.Invalid(fault.Fix(errors.New("only a database source can be verified"), "use `millrace show` to look at the target"))
	}
	quiet := slog.New(slog.DiscardHandler)
	results := map[change.TableName]Result{}
	var doubted map[change.TableName]*table
	seed, started := maphash.MakeSeed(), time.Now()
	for first := true; first || len(doubted) > 0; first = false {
		tables, err := compare(ctx, p, auditor, seed, doubted, quiet)
		if err != nil {
			return nil, err
		}
		next := map[change.TableName]*table{}
		for name, t := range tables {
			if earlier := doubted[name]; t.settle(earlier) {
				results[name] = t.Result
			} else {
				next[name] = t
			}
		}
		if doubted = next; len(doubted) == 0 {
			break
		}
		if first {
			started = time.Now()
		}
		names := slices.SortedFunc(maps.Keys(doubted), change.TableName.Compare)
		if time.Since(started) > patience {
			return nil, fault.Fix(fmt.Errorf("%s cannot be judged: the pipeline has not applied a DDL or a cascade that affects it", names[0]), "let the pipeline catch up, then verify again")
		}
		p.Log.Info("comparing again, after a DDL or a cascade", "tables", len(names), "first", names[0].String())
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return slices.SortedFunc(maps.Values(results), func(a, b Result) int { return a.Table.Compare(b.Table) }), nil
}

// settle reports whether the table's result stands, given the pass before.
func (t *table) settle(earlier *table) bool {
	switch {
	case t.altered:
		return false
	case t.Differing == 0 || t.firstCascade == "":
		return true
	case earlier == nil || earlier.altered:
		return false
	case earlier.cascades[t.firstCascade]: // the pipeline has not passed those yet
		t.cascades, t.Differences, t.Differing = earlier.cascades, earlier.Differences, earlier.Differing
		return false
	}
	before := map[string]bool{}
	for _, d := range earlier.Differences {
		before[d.identity] = true
	}
	complete := t.Differing <= listed && earlier.Differing <= listed
	t.Differences = slices.DeleteFunc(t.Differences, func(d Difference) bool { return !before[d.identity] })
	t.Differing = int64(len(t.Differences))
	return complete || t.Differing > 0
}

// compare makes one pass over the given tables, or over all for nil.
func compare(ctx context.Context, p *pipeline.Pipeline, auditor Auditor, seed maphash.Seed, only map[change.TableName]*table, log *slog.Logger) (map[change.TableName]*table, error) {
	ledger, err := newLedger()
	if err != nil {
		return nil, err
	}
	defer ledger.close()
	view, err := p.Sink.View(ctx)
	if err != nil {
		return nil, err
	}
	defer view.Close()
	c := &collector{state: view.State(), ledger: ledger, tables: map[change.TableName]*table{}}
	if c.state.Epoch == 0 {
		return nil, fault.Fix(fmt.Errorf("the sink holds no state for the pipeline %s", p.Name), "start it with `millrace run`")
	}
	router, err := route.Inspect(c.state.Entries)
	if err != nil {
		return nil, err
	}
	var numbered []*table
	for _, mirror := range router.Mirrors() {
		name := mirror.Schema.Table
		if only != nil && only[name] == nil {
			continue
		}
		t := newTable(len(numbered), mirror, seed)
		if c.tables[name], numbered = t, append(numbered, t); t.Exempt != "" {
			continue
		}
		if err := view.Scan(ctx, name, func(batch *change.Batch) error { return t.addTarget(ledger, batch) }); err != nil {
			return nil, err
		}
	}
	view.Close()

	audit := &pipeline.Pipeline{Name: p.Name, Source: auditing{auditor}, Transforms: p.Transforms, Rules: p.Rules, Sink: c, Dirty: discard{}, Log: log}
	if err := cmp.Or(audit.Run(ctx, pipeline.Options{UntilCaughtUp: true}), context.Cause(ctx)); err != nil {
		if errors.Is(err, errAgain) {
			for _, t := range numbered {
				t.altered = t.Exempt == ""
			}
			return c.tables, nil
		}
		return nil, err
	}
	return c.tables, ledger.balance(numbered)
}

type auditing struct{ Auditor }

func (a auditing) Read(ctx context.Context, request source.Request, emit func(*change.Batch) error) error {
	return a.Audit(ctx, request, emit)
}

// discard drops the records that the pipeline has set aside too.
type discard struct{}

func (discard) Keep(*change.Batch) error { return nil }
func (discard) Sync() error              { return nil }

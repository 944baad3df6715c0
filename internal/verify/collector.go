package verify

import (
	"context"
	"errors"
	"strconv"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/sink"
)

// collector is the sink of an audit. It stores nothing but digests.
type collector struct {
	state  checkpoint.State
	ledger *ledger
	tables map[change.TableName]*table
	opened bool
}

// errAgain ends an audit that would have to resume: it has no checkpoint.
var errAgain = errors.New("the audit was interrupted")

func (c *collector) Check(context.Context, []*change.Schema) []error { return nil }

func (c *collector) Open(context.Context, sink.Claim) (sink.Session, checkpoint.State, error) {
	if c.opened {
		return nil, c.state, errAgain
	}
	c.opened = true
	return c, c.state, nil
}

func (c *collector) View(context.Context) (sink.View, error) { return nil, errors.ErrUnsupported }

func (c *collector) Amend(context.Context, checkpoint.Version, checkpoint.Entries) error {
	return errors.ErrUnsupported
}

func (c *collector) Pace() sink.Pace                                  { return sink.Pace{} }
func (c *collector) Commit(context.Context, checkpoint.Entries) error { return nil }
func (c *collector) Close()                                           {}

func (c *collector) Alter(_ context.Context, statement *change.DDL, _ checkpoint.Entries) error {
	for _, tc := range statement.Tables {
		if tc.Before == nil {
			continue
		}
		if t := c.tables[tc.Before.Table]; t != nil && t.Exempt == "" {
			t.altered = true
		}
	}
	return nil
}

func (c *collector) Write(_ context.Context, batch *change.Batch) error {
	for i := range batch.Changes {
		row := &batch.Changes[i]
		switch t := c.tables[row.Schema.Table]; {
		case t == nil || t.Exempt != "" || t.altered:
		case row.Op == change.Cascade:
			t.noteCascade(row)
		default:
			if err := t.addSource(c.ledger, row); err != nil {
				return err
			}
		}
	}
	return nil
}

// Find finds nothing. The cascade may go on into any table that cascades reach.
func (c *collector) Find(_ context.Context, cascade *change.Change, _ *change.Batch) error {
	for _, t := range c.tables {
		if len(t.schema.Lookups) > 0 {
			t.noteCascade(cascade)
		}
	}
	return nil
}

func (t *table) noteCascade(cascade *change.Change) {
	place := strconv.FormatInt(cascade.Time, 10) + ":" + strconv.FormatInt(cascade.Offset, 10)
	if t.firstCascade == "" {
		t.firstCascade = place
	}
	t.cascades[place] = true
}

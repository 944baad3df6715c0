package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"millrace/internal/change"
	"millrace/internal/config"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/sink/iceberg"
	"millrace/sink/mysql"
)

// load writes the sample to a sandbox. It runs under another name, so that it takes
// over no table of a real pipeline.
func (s *simulation) load(ctx context.Context, p *pipeline.Pipeline, path, into string, sample []pipeline.Record) error {
	name := "simulated-" + string([]rune(p.Name)[:min(len([]rune(p.Name)), 54)])
	notSandbox := fault.Invalid(fault.Fix(fmt.Errorf("the pipeline itself writes to %s", into), "give --into a place for trials; the sample replaces what an earlier one left there"))
	switch to := p.Sink.(type) {
	case *mysql.Sink:
		var sandboxed route.Config
		for _, t := range s.Targets {
			at := slices.IndexFunc(sample, func(r pipeline.Record) bool { return r.Schema.Table.String() == t.Source })
			if at < 0 {
				continue
			}
			from := sample[at].Schema.Table
			if strings.EqualFold(p.Target(from).Database, into) || strings.EqualFold(from.Database, into) {
				return notSandbox
			}
			if err := addRoute(&sandboxed, from, change.TableName{Database: into, Name: p.Target(from).Name}); err != nil {
				return fault.Invalid(err)
			}
		}
		p.Sink, p.Rules.Routes, p.Rules.KeepsExisting = to.Sandbox(name, into), sandboxed.Routes, false
	case *iceberg.Sink:
		if !strings.Contains(into, "://") {
			into, _ = filepath.Abs(into)
		}
		var file pipelineFile
		var settings iceberg.Config
		if err := cmp.Or(config.Load(path, &file), config.Decode(file.Sink, &settings)); err != nil {
			return err
		}
		if own, _ := filepath.Abs(settings.Lake.Warehouse); own == into || strings.TrimRight(settings.Lake.Warehouse, "/") == strings.TrimRight(into, "/") {
			return notSandbox
		}
		// Only what shapes the tables is taken over: nothing may lead to the real ones.
		sandbox := iceberg.Config{Lake: settings.Lake, Table: settings.Table, Settings: settings.Settings, Tables: settings.Tables, FormatVersion: settings.FormatVersion}
		sandbox.Lake.Warehouse = into
		p.Sink = iceberg.New(name, sandbox, p.Log)
	default:
		return fault.Invalid(errors.New("this type of sink has no sandbox"))
	}
	written, rejected, err := p.Load(ctx, sample)
	for _, r := range rejected {
		s.addDirty(r.Stream, &r.Change, r.Reason)
	}
	s.Written = &written
	return err
}

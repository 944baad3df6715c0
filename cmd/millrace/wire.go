package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"millrace/internal/config"
	"millrace/internal/dirty"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/sink"
	"millrace/sink/iceberg"
	"millrace/source"
	"millrace/source/binlog"
	"millrace/source/kafka"
	"millrace/transform"
)

func (a *app) commands() []*cobra.Command {
	return append([]*cobra.Command{a.demoCommand(), a.runCommand(), a.checkCommand(), a.showCommand()}, a.operatorCommands()...)
}

// The one place that knows sources and sinks by name.
var (
	sources = map[string]func(*wiring) (source.Source, error){"kafka": kafkaSource, "mysql": mysqlSource}
	sinks   = map[string]func(*wiring) (sink.Sink, error){"iceberg": icebergSink, "mysql": mysqlSink}
)

// pipelineFile is the top level of a pipeline file.
type pipelineFile struct {
	Name       pipelineName     `yaml:"name,required"`
	Source     config.Section   `yaml:"source,required"`
	Transforms []transform.Spec `yaml:"transforms"`
	Rules      route.Config     `yaml:",inline"`
	Dirty      *dirty.Config    `yaml:"dirty"`
	Sink       config.Section   `yaml:"sink,required"`
}

// pipelineName is the name that a pipeline's state is stored under.
type pipelineName string

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,63}$`)

func (n *pipelineName) UnmarshalText(text []byte) error {
	if !validName.Match(text) {
		return fault.Fix(fmt.Errorf("%q cannot name a pipeline", text), "use up to 64 letters, digits, dots, dashes and underscores")
	}
	*n = pipelineName(text)
	return nil
}

// wiring is a file on its way to becoming a pipeline.
type wiring struct {
	pipelineFile
	log *slog.Logger
	// target is set by a sink that could be the source's own server.
	target *binlog.Target
}

// load reads a pipeline file. It opens no connection.
func load(path string, log *slog.Logger) (*pipeline.Pipeline, error) {
	w := &wiring{}
	fileErr := config.Load(path, &w.pipelineFile)
	w.log = log.With("pipeline", string(w.Name))
	p := &pipeline.Pipeline{Name: string(w.Name), Transforms: w.Transforms, Log: w.log}
	var sourceErr, sinkErr error
	p.Sink, sinkErr = build(w, w.Sink, sinks)
	p.Source, sourceErr = build(w, w.Source, sources)
	p.Rules = w.Rules
	if w.Dirty != nil {
		p.Dirty = dirty.New(p.Name, *w.Dirty)
	}
	if err := errors.Join(fileErr, sourceErr, sinkErr); err != nil {
		return nil, err
	}
	if _, err := transform.New(w.Transforms); err != nil {
		return nil, fault.Invalid(fmt.Errorf("%s: %w", path, err))
	}
	return p, nil
}

// build makes what a section's type names. An absent section was reported already.
func build[T any](w *wiring, section config.Section, makers map[string]func(*wiring) (T, error)) (made T, err error) {
	if section == (config.Section{}) {
		return made, nil
	}
	name, err := section.Type(slices.Sorted(maps.Keys(makers)))
	if err != nil {
		return made, err
	}
	return makers[name](w)
}

func kafkaSource(w *wiring) (source.Source, error) {
	var settings kafka.Config
	err := config.Decode(w.Source, &settings)
	return kafka.New(settings), err
}

func icebergSink(w *wiring) (sink.Sink, error) {
	var settings iceberg.Config
	err := config.Decode(w.Sink, &settings)
	return iceberg.New(string(w.Name), settings, w.log), err
}

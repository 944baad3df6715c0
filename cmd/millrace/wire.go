package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"millrace/internal/change"
	"millrace/internal/config"
	"millrace/internal/dirty"
	"millrace/internal/fault"
	"millrace/internal/pipeline"
	"millrace/internal/route"
	"millrace/sink"
	"millrace/sink/iceberg"
	"millrace/sink/mysql"
	"millrace/source"
	"millrace/source/binlog"
	"millrace/source/kafka"
	"millrace/transform"
)

func (a *app) commands() []*cobra.Command {
	return append([]*cobra.Command{
		a.demoCommand(), a.initCommand(), a.checkCommand(), a.sampleCommand(), a.simulateCommand(), a.runCommand(), a.showCommand(), a.dirtyCommand(),
	}, a.operatorCommands()...)
}

// The one place that knows sources and sinks by name.
var (
	sources = map[string]func(*wiring) (source.Source, error){"kafka": kafkaSource, "mysql": mysqlSource, "polardbx": polarDBXSource, "drds": drdsSource, "gbase8a": gbaseSource}
	sinks   = map[string]func(*wiring) (sink.Sink, error){"iceberg": icebergSink, "mysql": mysqlSink, "polardbx": polarDBXSink, "drds": drdsSink, "gbase8a": gbaseSink}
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
	shape  tableShape
	// topic is set if the source is Kafka.
	topic *kafka.Config
}

// tableShape is the part of a `sink` section that the source and the processors
// must know too. Every sink spells it alike.
type tableShape struct {
	Table      string   `yaml:"table"`
	PrimaryKey []string `yaml:"primary_key"`
	Version    string   `yaml:"version"`
}

// load reads a pipeline file. It opens no connection.
func load(path string, log *slog.Logger) (*pipeline.Pipeline, error) {
	w := &wiring{}
	fileErr := config.Load(path, &w.pipelineFile)
	w.log = log.With("pipeline", string(w.Name))
	p := &pipeline.Pipeline{Name: string(w.Name), Log: w.log}
	if w.Sink != (config.Section{}) {
		_ = config.Decode(w.Sink, &w.shape) // the sink reads the whole section, and reports its mistakes
	}
	var sourceErr, sinkErr error
	p.Sink, sinkErr = build(w, w.Sink, sinks)
	p.Source, sourceErr = build(w, w.Source, sources)
	if err := errors.Join(fileErr, sourceErr, sinkErr); err != nil {
		return nil, err
	}
	_, chainErr := transform.New(w.Transforms)
	if err := cmp.Or(chainErr, w.shapeTable(p), w.placeDirty(p)); err != nil {
		return nil, fault.Invalid(fmt.Errorf("%s: %w", path, err))
	}
	p.Transforms, p.Rules = w.Transforms, w.Rules
	return p, nil
}

// shapeTable gives a topic the name and the key that the sink has for it.
func (w *wiring) shapeTable(p *pipeline.Pipeline) error {
	_, routes := p.Sink.(*mysql.Sink) // a lake names its one table by itself
	p.Table = change.ParseTableName(w.shape.Table)
	if w.topic == nil {
		if routes && (w.shape.Table != "" || len(w.shape.PrimaryKey) > 0) {
			return fault.Fix(errors.New("the sink's `table` and `primary_key` are for topics"), "remove them; `routes` renames a database's tables")
		}
		return nil
	}
	p.Key, p.Versioned = w.shape.PrimaryKey, w.shape.Version != ""
	if routes && w.shape.Table != "" {
		if len(w.Rules.Routes) > 0 {
			return fault.Fix(errors.New("both `routes` and the sink's `table` name the target"), "keep one")
		}
		return addRoute(&w.Rules, w.topic.Table(), p.Table)
	}
	return nil
}

func addRoute(rules *route.Config, from, to change.TableName) error {
	var r route.Route
	if from.Database == "" { // a topic, whose name may hold a dot: the star stands for nothing
		from.Database, to.Database = "*", to.Database+"*"
	}
	err := errors.Join(r.From.UnmarshalText([]byte(from.String())), r.To.UnmarshalText([]byte(to.String())))
	rules.Routes = append(rules.Routes, r)
	return cmp.Or(err, r.Validate())
}

func (w *wiring) placeDirty(p *pipeline.Pipeline) (err error) {
	if w.Dirty == nil {
		return nil
	}
	var place dirty.Place = dirty.Folder(filepath.Join(w.Dirty.To, p.Name))
	if name := w.Dirty.Topic; name != "" {
		to := kafka.Connection{Brokers: w.Dirty.Brokers}
		if w.topic != nil && len(to.Brokers) == 0 {
			if to = w.topic.Connection; w.topic.Reads(name) {
				return fault.Fix(fmt.Errorf("the source reads %q, the topic for dirty records", name), "give them a topic of their own")
			}
		}
		if place, err = kafka.NewJournal(to, name); err != nil {
			return fmt.Errorf("dirty: %w", err)
		}
	}
	p.Dirty = dirty.New(p.Name, place, w.Dirty.Limit)
	return nil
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
	settings := kafka.Config{Keyed: len(w.shape.PrimaryKey) > 0}
	err := config.Decode(w.Source, &settings)
	if w.topic = &settings; settings.HasDocuments() {
		w.Transforms = transform.Parsing(w.Transforms)
	}
	return kafka.New(settings, w.log), err
}

func icebergSink(w *wiring) (sink.Sink, error) {
	var settings iceberg.Config
	err := config.Decode(w.Sink, &settings)
	return iceberg.New(string(w.Name), settings, w.log), err
}

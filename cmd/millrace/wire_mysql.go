package main

import (
	"millrace/internal/config"
	"millrace/internal/dialect"
	"millrace/internal/mysqlconn"
	"millrace/sink"
	"millrace/sink/gbase"
	"millrace/sink/mysql"
	"millrace/source"
	"millrace/source/binlog"
)

func mysqlSink(w *wiring) (sink.Sink, error)    { return sqlSink(w, mysqlconn.MySQL) }
func polarDBXSink(w *wiring) (sink.Sink, error) { return sqlSink(w, mysqlconn.PolarDBX) }
func drdsSink(w *wiring) (sink.Sink, error)     { return sqlSink(w, mysqlconn.DRDS) }

func sqlSink(w *wiring, system mysqlconn.System) (sink.Sink, error) {
	var settings mysql.Config
	settings.System = system
	err := config.Decode(w.Sink, &settings)
	w.Rules.KeepsExisting = settings.Existing == mysql.Keep
	w.target = &binlog.Target{Address: settings.Address, Account: settings.Account, Of: w.Rules.Target, Writes: w.Rules.IsTarget}
	return mysql.New(string(w.Name), settings, w.log), err
}

func gbaseSink(w *wiring) (sink.Sink, error) {
	var settings gbase.Config
	err := config.Decode(w.Sink, &settings)
	return gbase.New(string(w.Name), settings), err
}

func mysqlSource(w *wiring) (source.Source, error)    { return sqlSource(w, mysqlconn.MySQL) }
func polarDBXSource(w *wiring) (source.Source, error) { return sqlSource(w, mysqlconn.PolarDBX) }
func drdsSource(w *wiring) (source.Source, error)     { return sqlSource(w, mysqlconn.DRDS) }
func gbaseSource(w *wiring) (source.Source, error)    { return sqlSource(w, mysqlconn.GBase8a) }

func sqlSource(w *wiring, system mysqlconn.System) (source.Source, error) {
	settings := binlog.Config{Target: w.target}
	if settings.System = system; dialect.TraitsOf(system).NoBinlog {
		settings.Mode = binlog.CopyOnly
	}
	err := config.Decode(w.Source, &settings)
	return binlog.New(settings, w.log), err
}

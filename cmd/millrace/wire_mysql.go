package main

import (
	"millrace/internal/config"
	"millrace/sink"
	"millrace/sink/mysql"
	"millrace/source"
	"millrace/source/binlog"
)

func mysqlSink(w *wiring) (sink.Sink, error) {
	var settings mysql.Config
	err := config.Decode(w.Sink, &settings)
	w.Rules.KeepsExisting = settings.Existing == mysql.Keep
	w.target = &binlog.Target{Address: settings.Address, Account: settings.Account, Of: w.Rules.Target, Writes: w.Rules.IsTarget}
	return mysql.New(string(w.Name), settings, w.log), err
}

func mysqlSource(w *wiring) (source.Source, error) {
	settings := binlog.Config{Target: w.target}
	err := config.Decode(w.Source, &settings)
	return binlog.New(settings, w.log), err
}

package replication

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"millrace/test/testenv"
)

func TestXA(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.ownRig(t)
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)")
		// prepare leaves a transaction that inserts id undecided.
		prepare := func(id int) (decide func(verb string)) {
			session := r.source.Session(t, r.db)
			testenv.Exec(t, session, fmt.Sprintf("XA START 'g%d'; INSERT INTO t VALUES (%[1]d); XA END 'g%[1]d'; XA PREPARE 'g%[1]d'", id))
			return func(verb string) { testenv.Exec(t, session, fmt.Sprintf("XA %s 'g%d'", verb, id)) }
		}
		beforeTheCopy := prepare(1)
		r.replicate("FLUSH BINARY LOGS")
		rolledBack, committed := prepare(2), prepare(3)
		r.replicate("INSERT INTO t VALUES (4); FLUSH BINARY LOGS")
		rolledBack("ROLLBACK")
		r.replicate("INSERT INTO t VALUES (5)")
		committed("COMMIT")
		r.replicate("XA START 'one'; INSERT INTO t VALUES (6); XA END 'one'; XA COMMIT 'one' ONE PHASE")
		r.want(allOfT, "3", "4", "5", "6")

		// A commit whose rows came before the pipeline's start is found, or stops it.
		beforeTheCopy("COMMIT")
		if run := r.start("run", "--until-caught-up"); run.Wait(t) == 0 {
			r.equal()
		} else {
			r.fails(run, 1, "XA", "fix: ")
		}
	})
}

// purge drops every binlog file that has been written so far.
func (r *rig) purge() {
	r.exec("FLUSH BINARY LOGS")
	r.purgeOldFiles()
}

func (r *rig) purgeOldFiles() {
	// The server keeps a file until its last reader has gone.
	testenv.Eventually(r.t, patience, func() error {
		file, _ := head(r.t, r.source)
		r.exec("PURGE BINARY LOGS TO '" + file + "'")
		if logs := r.source.Query(r.t, "SHOW BINARY LOGS"); len(logs) > 1 {
			r.killReaders()
			return fmt.Errorf("the server keeps %v", logs)
		}
		return nil
	})
}

func (r *rig) killReaders() {
	for _, row := range r.source.Query(r.t, "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'") {
		_, _ = r.source.DB.Exec("KILL " + row[0]) // It may have gone by now.
	}
}

func TestPurgedBinlogs(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.ownRig(t)
		r.replicate(plainTable, "CREATE DATABASE other; CREATE TABLE other.t (a INT)")

		// The position moves on while the selected tables are quiet.
		r.replicate("INSERT INTO other.t VALUES (1); FLUSH BINARY LOGS; INSERT INTO other.t VALUES (2)")
		r.purgeOldFiles()
		r.replicate("UPDATE t SET a = 11 WHERE id = 1")

		r.exec("DELETE FROM t WHERE id = 2")
		r.purge()
		r.exec("DELETE FROM t WHERE id = 3")
		for range 2 {
			r.stops("purged")
		}
		r.want(allOfT, "1|11", "2|20", "3|30")
		r.succeeds("position set", "--head")
		r.succeeds("recopy", "$db.t")
		r.replicate()
	})
}

func TestAGapInTheGTIDSetIsFilledLater(t *testing.T) {
	t.Parallel()
	r := mysql84.ownRig(t)
	commit := func(n int) string {
		return fmt.Sprintf("SET gtid_next = '3e11fa47-71ca-11e1-9e33-c80aa9429562:%d'; INSERT INTO t VALUES (%[1]d); SET gtid_next = AUTOMATIC", n)
	}
	r.replicate("CREATE TABLE t (n INT)", commit(1))
	r.replicate(commit(2), commit(4))
	r.replicate(commit(3), "SET gtid_next = 'AUTOMATIC:tagged'; INSERT INTO t VALUES (5); SET gtid_next = AUTOMATIC")
	r.replicate(commit(6))
}

func TestFailoverByGTID(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"a list of addresses", "one address that moves"} {
		t.Run(how, func(t *testing.T) {
			r, standby := mysql84.ownRig(t), mysql84.ownSource(t)
			standby.Exec(t, "FLUSH BINARY LOGS; FLUSH BINARY LOGS")
			standby.Follow(t, r.source)
			proxy := testenv.StartProxy(t, r.source.Address)
			r.from["address"] = proxy.Address
			if how == "a list of addresses" {
				r.from["address"] = fmt.Sprintf("[%q, %q]", proxy.Address, standby.Address)
			}
			r.exec("CREATE TABLE keyless (n INT)")
			daemon := r.stream()
			stop := r.meanwhile(func(round int) string { return fmt.Sprintf("INSERT INTO keyless VALUES (%d)", round) })
			r.until(daemon, "SELECT 1 FROM $db.keyless WHERE n = 50")
			proxy.Point("") // The last rows reach the pipeline only through the standby.
			r.exec("INSERT INTO keyless VALUES (0)")
			stop()
			standby.AwaitReplica(t, r.source)
			r.source.Kill()
			if how == "one address that moves" {
				proxy.Point(standby.Address)
			}
			r.source, r.session = standby, standby.Session(t, r.db)
			r.exec("ALTER TABLE keyless ADD b INT; INSERT INTO keyless VALUES (0, 0)")
			r.finish(daemon)
		})
	}
}

func TestADifferentServerStopsThePipeline(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r, stranger := p.ownRig(t), p.ownSource(t)
		// The same history under another identity, and then some more.
		stranger.Exec(t, r.expand("CREATE DATABASE $db; USE $db; "+plainTable+"; UPDATE t SET a = 0; DELETE FROM t"))
		proxy := testenv.StartProxy(t, r.source.Address)
		r.from["address"] = proxy.Address
		r.replicate(plainTable)
		proxy.Point(stranger.Address)
		r.stops("server")
		r.equal()
		proxy.Point(r.source.Address)
		r.replicate("DELETE FROM t WHERE id = 1")
	})
}

func TestReconnectsAfterAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, mysql80.ownSource(t), mysql80.ownSource(t))
	r.exec("CREATE TABLE keyless (n INT)")
	daemon := r.stream()
	r.target.Kill()
	r.exec("INSERT INTO keyless VALUES (1)")
	r.target.Start(t)
	r.await(daemon)
	r.source.Restart(t)
	r.session = r.source.Session(t, r.db)
	r.exec("INSERT INTO keyless VALUES (2)")
	r.finish(daemon)
}

// points returns the ways to name the source's present position.
func (r *rig) points() map[string]string {
	gtids := "SELECT @@gtid_executed"
	if r.source.IsMariaDB() {
		gtids = "SELECT @@gtid_binlog_pos"
	}
	// Events carry whole seconds.
	at := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(at) + 20*time.Millisecond)
	file, offset := head(r.t, r.source)
	points := map[string]string{"position": fmt.Sprint(file, ":", offset), "time": at.UTC().Format(time.RFC3339)}
	if !r.source.Options.NoGTID {
		points["gtid"] = r.source.Value(r.t, gtids)
	}
	return points
}

func TestStartPoints(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.ownRig(t)
		r.exec("CREATE TABLE t (id INT); INSERT INTO t VALUES (1); FLUSH BINARY LOGS; INSERT INTO t VALUES (2)")
		points := r.points()
		r.exec("INSERT INTO t VALUES (3); FLUSH BINARY LOGS; INSERT INTO t VALUES (4)")
		for kind, point := range points {
			// Each is a pipeline of its own, from the one source table.
			other := newRig(t, r.source, r.target)
			other.from["tables"], other.rules = "["+r.db+".t]", "routes: [{from: "+r.db+".t, to: $db.t}]"
			other.from["mode"], other.from["start"] = "stream", fmt.Sprintf("{%s: %q}", kind, point)
			for range 2 { // The start applies only to the first run.
				other.catchUp()
				other.want(allOfT, "3", "4")
			}
		}
	})
}

func TestPositionSet(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		r := p.ownRig(t)
		r.replicate("CREATE TABLE t (id INT)")
		file, _ := head(t, r.source)
		shown := cmp.Or(r.points()["gtid"], file)
		r.mentions(r.succeeds("position show"), shown)
		for _, kind := range []string{"position", "gtid", "time"} {
			r.exec("INSERT INTO t VALUES (0)")
			if point, ok := r.points()[kind]; ok {
				r.succeeds("position set", "--"+kind, point)
			} else {
				r.succeeds("position set", "--head")
			}
			r.exec("INSERT INTO t VALUES (1)")
			r.catchUp()
		}
		r.want(allOfT, "1", "1", "1")
	})
}

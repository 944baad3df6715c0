package replication

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"millrace/test/testenv"
)

// TestRandomWorkloads runs MILLRACE_TEST_SEEDS seeds, from MILLRACE_TEST_SEED on.
// A seed fixes the servers, the statements and the faults, but not the timing.
func TestRandomWorkloads(t *testing.T) {
	t.Parallel()
	pairs := append([]pair{{source: testenv.MySQL84, target: testenv.MySQL80, noGTID: true}, {source: testenv.MySQL80, target: testenv.MariaDB}}, eachPair...)
	// Seeds restart their servers, so each lane has a set of its own.
	lanes := make(chan string, setting(t, "MILLRACE_TEST_LANES", 1))
	for i := range cap(lanes) {
		lanes <- fmt.Sprint("lane ", i)
	}
	first := setting(t, "MILLRACE_TEST_SEED", 1)
	for seed := first; seed < first+setting(t, "MILLRACE_TEST_SEEDS", len(pairs)); seed++ {
		p := pairs[seed%len(pairs)]
		t.Run(fmt.Sprintf("seed %d %s", seed, p), func(t *testing.T) {
			if cap(lanes) > 1 {
				t.Parallel()
			}
			lane := <-lanes
			t.Cleanup(func() { lanes <- lane })
			source := testenv.SharedMySQL(t, lane+" source", testenv.MySQLOptions{Tool: p.source, NoGTID: p.noGTID, Zone: "Europe/Berlin"})
			target := testenv.SharedMySQL(t, lane+" target", testenv.MySQLOptions{Tool: p.target})
			runSeed(newRig(t, source, target), p, seed)
		})
	}
}

func runSeed(r *rig, p pair, seed int) {
	t := r.t
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var history []string
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat with MILLRACE_TEST_SEED=%d MILLRACE_TEST_SEEDS=1; the source ran:\n%s", seed, strings.Join(history, "\n"))
		}
	})
	ran, refused := 0, 0
	w := &workload{Rand: random, types: typesFor(p), run: func(statement string) bool {
		ran++
		_, err := r.session.ExecContext(t.Context(), statement)
		if err != nil {
			// Clashing keys and the like are to be expected.
			refused++
			statement = fmt.Sprintf("-- %.100s: %v", statement, err)
			r.exec("DO 0")
		}
		history = append(history, fmt.Sprintf("%.3000s;", statement))
		return err == nil
	}}
	proxies := []*testenv.Proxy{testenv.StartProxy(t, r.source.Address), testenv.StartProxy(t, r.target.Address)}
	r.from["address"], r.to["address"] = proxies[0].Address, proxies[1].Address
	w.run(laxMode)
	w.begin()

	daemon := r.start("run")
	const rounds = 6
	restartAt := random.IntN(4 * rounds) // Restarts are slow, so only some seeds have one.
	for round := range rounds {
		fault := pick(random, "kill", "kill", "kill with a backlog", "cut the source", "cut the target")
		if round == restartAt {
			fault = pick(random, "crash the source", "restart the source", "crash the target", "restart the target")
		}
		switch fault {
		case "kill":
		case "kill with a backlog":
			r.crash(daemon)
		default:
			r.await(daemon) // A pipeline that has never connected may give up.
		}
		for range 12 {
			w.step()
		}
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		history = append(history, "-- "+fault)
		switch fault {
		case "kill":
			r.crash(daemon)
			daemon = r.start("run")
		case "kill with a backlog":
			daemon = r.start("run")
		case "cut the source":
			proxies[0].Cut()
		case "cut the target":
			proxies[1].Cut()
		default:
			server := r.target
			if strings.HasSuffix(fault, "source") {
				server = r.source
			}
			if strings.HasPrefix(fault, "crash") {
				server.Kill()
			} else {
				server.Stop(t)
			}
			server.Start(t)
			r.session = r.source.Session(t, r.db)
			w.run(laxMode)
		}
	}
	r.finish(daemon)
	r.succeeds("verify")
	if refused > ran/3 {
		t.Errorf("the source refused %d of %d statements, so the seed proves little", refused, ran)
	}
	r.exec("DROP DATABASE $db")
	r.tamper("DROP DATABASE IF EXISTS $db")
}

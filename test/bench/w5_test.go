package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/test/testenv"
)

// BenchmarkW5 measures the time from a commit on the source until it is visible
// on the target, under 300 sysbench transactions a second, beside MySQL's own
// replica.
func BenchmarkW5(b *testing.B) {
	var millrace *testenv.Process
	ours := measureLag(b, func(source, target *testenv.MySQL) {
		file := replicationFile(b, source, target, source.Value(b, "SELECT @@gtid_executed"))
		millrace = testenv.Start(b, testenv.Millrace(b, "run", file))
	})
	millrace.Kill()

	var theirs lags
	if *peers {
		theirs = measureLag(b, func(source, target *testenv.MySQL) { target.Follow(b, source) })
	}
	fmt.Printf("%s: lag of %d commits, output checked\n", b.Name(), len(ours))
	fmt.Printf("  %-22s %s   %s\n", "Millrace", ours, cost(millrace))
	if *peers {
		fmt.Printf("  %-22s %s   Millrace's p99 is %.2fx\n", "replica, 16 workers", theirs, ours.ms(99)/theirs.ms(99))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.ms(99), "p99-ms")
}

// lags are sorted.
type lags []time.Duration

func (l lags) ms(percentile int) float64 { return l[(len(l)-1)*percentile/100].Seconds() * 1000 }

func (l lags) String() string {
	return fmt.Sprintf("p50 %6.1f ms  p99 %6.1f ms  max %6.1f ms", l.ms(50), l.ms(99), l.ms(100))
}

// measureLag has follow connect two fresh servers, and times a probe row that
// changes beside the load. The probe keeps its pace whatever the target does,
// so that a stall counts for every commit it delays.
func measureLag(b *testing.B, follow func(source, target *testenv.MySQL)) lags {
	const pace = 20 * time.Millisecond
	seconds := max(2, scaled(20))
	probes := seconds * int(time.Second/pace)
	source, target := startServer(b, loaded(b)), startServer(b, loaded(b))
	defer source.Kill()
	source.Exec(b, "CREATE DATABASE marker") // The GTID to start after.
	follow(source, target)
	const probe = database + ".probe"
	await := func(statement string, n int) {
		source.Exec(b, statement)
		testenv.Eventually(b, time.Minute, func() error {
			return target.DB.QueryRow("SELECT 1 FROM "+probe+" WHERE n = ?", n).Scan(new(int))
		})
	}
	time.Sleep(time.Second) // A stream's first schema is the one it finds when it connects.
	source.Exec(b, "CREATE TABLE "+probe+" (id INT PRIMARY KEY, n INT)")
	await("INSERT INTO "+probe+" VALUES (1, 0)", 0)

	committed, visible := make([]time.Time, probes), make([]time.Time, probes)
	group, ctx := errgroup.WithContext(b.Context())
	group.Go(func() error {
		ticks := time.Tick(pace)
		for i := range committed {
			<-ticks
			if _, err := source.DB.ExecContext(ctx, "UPDATE "+probe+" SET n = n + 1"); err != nil {
				return err
			}
			committed[i] = time.Now()
		}
		return nil
	})
	group.Go(func() error {
		deadline := time.Now().Add(time.Duration(seconds)*time.Second + time.Minute)
		for seen := 0; seen < probes; time.Sleep(time.Millisecond) {
			var n int
			if err := target.DB.QueryRowContext(ctx, "SELECT n FROM "+probe).Scan(&n); err != nil {
				return err
			}
			now := time.Now()
			if now.After(deadline) {
				return fmt.Errorf("the target saw %d of %d probes", n, probes)
			}
			for ; seen < n; seen++ {
				visible[seen] = now
			}
		}
		return nil
	})
	sysbench(b, source, "--threads=8", "--rate=300", fmt.Sprint("--time=", seconds), "run")
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	await("UPDATE "+probe+" SET n = -1", -1)
	finish(b, source, target)

	result := make(lags, probes)
	for i := range result {
		result[i] = max(0, visible[i].Sub(committed[i]))
	}
	slices.Sort(result)
	return result
}

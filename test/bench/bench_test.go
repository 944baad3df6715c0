// Package bench measures Millrace beside its peers. Each workload is a
// benchmark in a file of its own, which checks the output and then reports.
// Machines are noisy, so only the ratios of one run mean much.
package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"millrace/test/testenv"
)

var (
	scale = flag.Float64("scale", 1, "multiplies the size of every workload")
	peers = flag.Bool("peers", true, "also run each workload's peers")
)

func TestMain(m *testing.M) { testenv.Main(m) }

// scaled applies -scale to a workload's size.
func scaled(n int) int { return max(1, int(float64(n)**scale)) }

// A peer is another tool that did the same work.
type peer struct {
	name string
	took time.Duration
}

// timed returns how long work took.
func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// runMillrace runs a pipeline until it has caught up. env adds NAME=value pairs.
func runMillrace(b *testing.B, file string, env ...string) (process *testenv.Process, took time.Duration) {
	b.Helper()
	cmd := testenv.Millrace(b, "run", file, "--until-caught-up")
	cmd.Env = append(cmd.Env, env...)
	took = timed(func() { process = testenv.Start(b, cmd).Succeed(b) })
	return process, took
}

// report prints the rates of a workload of count units, such as "rows". Call it
// only once the output has been checked.
func report(b *testing.B, count int, unit string, millrace *testenv.Process, took time.Duration, others ...peer) {
	rate := func(name string, took time.Duration) string {
		return fmt.Sprintf("  %-22s %9.0f %s/s %7.2f s", name, float64(count)/took.Seconds(), unit, took.Seconds())
	}
	fmt.Printf("%s: %d %s, output checked\n", b.Name(), count, unit)
	fmt.Printf("%s   %s\n", rate("Millrace", took), cost(millrace))
	for _, other := range others {
		fmt.Printf("%s   Millrace is %.2fx\n", rate(other.name, other.took), other.took.Seconds()/took.Seconds())
	}
	b.ReportMetric(0, "ns/op") // It would include the set-up.
	b.ReportMetric(float64(count)/took.Seconds(), unit+"/s")
}

// cost describes what a finished process used.
func cost(p *testenv.Process) string {
	return fmt.Sprintf("peak memory %d MiB, CPU %.1f s", p.PeakRSS()>>20, p.CPU().Seconds())
}

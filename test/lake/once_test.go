//go:build unix

package lake

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/test/testenv"
)

// feed produces until the returned function is called, which says how many records.
func (f *fixture) feed() (stop func() int) {
	ctx, cancel := context.WithCancel(f.Context())
	total := make(chan int, 1)
	go func() {
		n := f.fed
		for ; ctx.Err() == nil; n += 20 {
			f.produce(ids(n, n+20)...)
			time.Sleep(5 * time.Millisecond)
		}
		total <- n
	}()
	return func() int { cancel(); f.fed = <-total; return f.fed }
}

// awaitCommit returns once the table has grown.
func (f *fixture) awaitCommit(p *testenv.Process) {
	before := f.committed()
	testenv.Eventually(f, time.Minute, func() error {
		if f.committed() > before {
			return nil
		}
		return errors.New("nothing was committed:\n" + p.Output())
	})
}

func TestKills(t *testing.T) {
	inEachStore(t, func(f *fixture) {
		f.edit("table:", "partition_by: ['bucket(2, id)']\n  table:")
		random, stop := rand.New(rand.NewPCG(1, 2)), f.feed()
		for kill := range 20 {
			p := f.millrace("run")
			if kill%5 == 4 { // so that some kills hit a working pipeline however slow the machine
				f.awaitCommit(p)
			}
			time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
			if p.Exited() {
				f.Fatalf("the pipeline stopped by itself:\n%s", p.Output())
			}
			p.Kill()
		}
		total := stop()
		f.catchUp()
		f.expect(ids(0, total))
	})
}

// takeOver freezes a process while another takes over, and returns how many records there are.
func (f *fixture) takeOver() int {
	stop := f.feed()
	first := f.millrace("run")
	f.awaitCommit(first)
	first.Signal(syscall.SIGSTOP)
	second := f.millrace("run")
	f.awaitCommit(second)
	f.awaitCommit(second)
	first.Signal(syscall.SIGCONT)
	if first.Wait(f) != 1 || !strings.Contains(first.Output(), "taken over") {
		f.Fatalf("the first process was not fenced:\n%s", first.Output())
	}
	total := stop()
	second.Signal(syscall.SIGTERM)
	second.Succeed(f)
	f.catchUp()
	return total
}

func TestFrozenProcessStaysOut(t *testing.T) {
	inEachStore(t, func(f *fixture) { f.expect(ids(0, f.takeOver())) })
}

package kafka

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/test/testenv"
)

// mirrored sums the group's offsets, as a lag monitor reads them.
func (r *rig) mirrored() (sum int64) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = "g"
	for _, topic := range must(request.RequestWith(r.Context(), r.client)).Topics {
		for _, partition := range topic.Partitions {
			sum += max(partition.Offset, 0)
		}
	}
	return sum
}

// Members are killed, stopped, frozen past their session and added, while records
// arrive, one of them with a new field.
func TestGroupWritesEachRecordOnce(t *testing.T) {
	inEachSink(t, func(t *testing.T, sink string) {
		r := start(t, sink, "format: json, group: g, session_timeout: 1s", "", "")
		random := rand.New(rand.NewPCG(1, 2))
		var want []string
		feed := func(pause time.Duration) {
			for end := time.Now().Add(pause); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
				var records []*kgo.Record
				for range 30 {
					record, row := fmt.Sprintf(`{"id":%d}`, len(want)), fmt.Sprintf("%d|-", len(want))
					if len(want) == 3000 {
						record, row = `{"id":3000,"late":"x"}`, "3000|x"
					}
					records, want = append(records, kgo.StringRecord(record)), append(want, row)
				}
				must(0, r.client.ProduceSync(t.Context(), records...).FirstErr())
			}
		}
		members := []*testenv.Process{r.millrace("run"), r.millrace("run"), r.millrace("run")}
		for round := 0; round < 7 || len(want) <= 3000; round++ {
			feed(time.Duration(500+random.IntN(1200)) * time.Millisecond)
			at := random.IntN(len(members))
			switch victim := members[at]; {
			case victim.Exited():
				t.Fatalf("a member ended by itself:\n%s", victim.Output())
			case round == 3:
				victim.Signal(syscall.SIGSTOP)
				feed(2500 * time.Millisecond)
				victim.Signal(syscall.SIGCONT)
				continue
			case round == 5:
				victim.Signal(syscall.SIGTERM)
				victim.Succeed(t)
			default:
				victim.Kill()
			}
			members[at] = r.millrace("run")
		}
		testenv.Eventually(t, time.Minute, func() error {
			for _, member := range members {
				if member.Exited() || !strings.Contains(member.Output(), "partitions=2 ") {
					return fmt.Errorf("a member has no share:\n%s", member.Output())
				}
			}
			if got := r.mirrored(); got != int64(len(want)) {
				return fmt.Errorf("the group is at %d of %d:\n%s", got, len(want), members[0].Output())
			}
			return nil
		})
		r.expect(want...)
	})
}

// The member starts on an empty topic, whose first record it must not miss.
func TestARunWithoutTheGroupTakesOver(t *testing.T) {
	r := start(t, "mysql", "format: json, start: latest, group: g", "", "")
	member := r.millrace("run")
	await := func(done func() bool) {
		testenv.Eventually(t, time.Minute, func() error {
			if !done() {
				return fmt.Errorf("the member says:\n%s", member.Output())
			}
			return nil
		})
	}
	await(func() bool { return strings.Contains(member.Output(), "waiting for a first record") })
	r.produce(0, `{"id":1}`)
	await(func() bool { return r.mirrored() == 1 })
	r.edit("group: g", "")
	r.catchUp()
	await(member.Exited)
	r.contains(member.Output(), "taken over")
	r.expect("1")
}

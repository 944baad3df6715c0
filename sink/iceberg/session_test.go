package iceberg

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/checkpoint"
	"millrace/internal/change"
	"millrace/sink"
	"millrace/sink/lake"
)

// Each write in turn fails: on a full disk, or after it has landed. The view then
// agrees with the position, and the next run ends with every change once.
func TestFailureAtEveryWrite(t *testing.T) {
	t.Parallel()
	h := newHistory(2, 10, 8)
	for n, failed := 0, true; failed; n++ {
		f, writes := newFixture(t, Config{}), 0
		failed = false
		f.store.around = func(_ string, publish func() error) error {
			if writes++; writes <= n/2 {
				return publish()
			} else if n%2 == 1 && !failed {
				f.must(publish())
			}
			failed = true
			return syscall.ENOSPC
		}
		if err := f.run(h); failed != errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("write %d: %v", n/2, err)
		}
		f.store.around = nil
		view, err := f.View(t.Context())
		f.must(err)
		if position, _ := strconv.Atoi(view.State().Entries["position"]); position > 0 {
			f.same(keyless, f.scan(view, keyless), newHistory(position, 10, 8).keyless)
		}
		f.must(f.run(h))
		f.wantAll(h)
	}
}

// Another engine moves all rows before a decision, between a decision and its
// publication, or while the pipeline is down with a decision unpublished.
func TestForeignCompaction(t *testing.T) {
	t.Parallel()
	h := newHistory(6, 10, 20)
	for _, format := range []int{2, 3} {
		for _, moment := range []string{"/data/", "_millrace/", "down"} {
			t.Run(fmt.Sprint(format, moment), func(t *testing.T) {
				f, seen, rewrites := newFixture(t, Config{FormatVersion: format}), 0, 0
				f.open(sink.Claim{}, keyed, keyless)
				rewrite := func() { f.rewrite(keyed); f.rewrite(keyless); rewrites++ }
				f.store.around = func(path string, publish func() error) error {
					decides := strings.Contains(path, "_millrace/") && strings.HasSuffix(path, ".json")
					if !decides && moment != "/data/" || moment == "/data/" && !strings.Contains(path, moment) {
						return publish()
					}
					seen++
					switch {
					case seen%2 != 0 && moment != "down", seen%3 != 0 && moment == "down", rewrites > 8:
					case moment == "down":
						f.must(publish())
						return syscall.EIO
					default:
						rewrite()
					}
					return publish()
				}
				for err := f.run(h); err != nil; err = f.run(h) {
					if !errors.Is(err, syscall.EIO) {
						t.Fatal(err)
					}
					rewrite()
				}
				if f.wantAll(h); rewrites < 2 {
					t.Errorf("only %d rewrites", rewrites)
				}
			})
		}
	}
}

func insert(schema *change.Schema, id, v int) change.Change {
	return change.Change{Op: change.Insert, Schema: schema, After: row(id, v)}
}

func TestForeignDeleteStays(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{})
	session := f.open(sink.Claim{}, keyed)
	f.must(commit(session, "position", 1, insert(keyed, 1, 0), insert(keyed, 2, 0), insert(keyed, 3, 0)))
	tx := f.engine(keyed).NewTransaction()
	f.must(tx.SetProperties(iceberg.Properties{"write.delete.mode": "merge-on-read"}))
	f.must(tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("id"), int64(2)), nil))
	_, err := tx.Commit(t.Context())
	f.must(err)
	for v := range 30 { // through several compactions
		f.must(commit(session, "position", 2+v, insert(keyed, 1, v), insert(keyed, 100+v%10, v/10)))
	}
	want := []string{"1 29", "3 0"}
	for id := range 10 {
		want = append(want, fmt.Sprint(100+id, " 2"))
	}
	f.want(keyed, want...)
}

// One delete file covers two data files, of which we rewrite only one's deletes.
func TestForeignDeleteFileServesSeveralFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{})
	opened := f.open(sink.Claim{}, keyed)
	f.must(commit(opened, "position", 1, insert(keyed, 1, 0), insert(keyed, 2, 0)))
	f.must(commit(opened, "position", 2, insert(keyed, 3, 0), insert(keyed, 4, 0)))
	var rows []change.Row
	for _, path := range f.files("db/keyed/data/*") {
		rows = append(rows, change.Row{change.TextValue(path), change.IntValue(0)})
	}
	deletes, err := lake.WriteRows(t.Context(), f.store, f.folder+"/theirs.parquet", positionDeletes.Columns, slices.Values(rows))
	f.must(err)
	builder, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentPosDeletes, deletes.Path, iceberg.ParquetFile, nil, nil, nil, 2, deletes.Size)
	f.must(err)
	tx := f.engine(keyed).NewTransaction()
	f.must(tx.NewRowDelta(nil).AddDeletes(builder.Build()).Commit(t.Context()))
	_, err = tx.Commit(t.Context())
	f.must(err)
	f.must(commit(opened, "position", 3, insert(keyed, 2, 1)))
	f.want(keyed, "2 1", "4 0")
	f.must(commit(opened, "position", 4, insert(keyed, 4, 1)))
	if f.want(keyed, "2 1", "4 1"); f.engine(keyed).CurrentSnapshot().Summary.Properties["total-delete-files"] != "0" {
		t.Error("the delete file has outlived its data files")
	}
}

func TestViewStaysAtItsState(t *testing.T) {
	t.Parallel()
	f, early := newFixture(t, Config{}), newHistory(2, 10, 8)
	f.must(f.run(early))
	view, err := f.View(t.Context())
	f.must(err)
	f.must(f.run(newHistory(12, 10, 8)))
	f.same(keyed, f.scan(view, keyed), early.keyed)
}

func TestRollbackIsNoticed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{})
	session := f.open(sink.Claim{}, keyed)
	f.must(commit(session, "position", 1, insert(keyed, 1, 0)))
	f.must(commit(session, "position", 2, insert(keyed, 2, 0)))
	tx := f.engine(keyed).NewTransaction()
	f.must(tx.RollbackToSnapshot(*f.engine(keyed).CurrentSnapshot().ParentSnapshotID))
	_, err := tx.Commit(t.Context())
	f.must(err)
	f.rewrite(keyed) // which gives it a newer snapshot than ours
	running := commit(session, "position", 3, insert(keyed, 3, 0))
	session, _, err = f.Open(t.Context(), sink.Claim{})
	f.must(err)
	defer session.Close()
	for _, err := range []error{running, session.Alter(t.Context(), declare(keyed), nil)} {
		if err == nil || !strings.Contains(err.Error(), "rolled back") {
			t.Fatalf("got %v", err)
		}
	}

	copying := func(c change.TableChange) {
		f.must(session.Alter(t.Context(), &change.DDL{Tables: []change.TableChange{c}}, nil))
	}
	copying(change.TableChange{Action: change.BeginCopy, Before: keyed, After: keyed})
	f.must(commit(session, "position", 3, insert(keyed, 2, 1)))
	f.want(keyed, "1 0")
	copying(change.TableChange{Action: change.EndCopy, After: keyed})
	f.want(keyed, "2 1")
}

func TestCheckpointOutlivesForeignExpiry(t *testing.T) {
	t.Parallel()
	f, h := newFixture(t, Config{}), newHistory(6, 10, 20)
	f.must(f.run(newHistory(3, 10, 20)))
	f.rewrite(keyless)
	tx := f.engine(keyless).NewTransaction()
	f.must(tx.ExpireSnapshots(table.WithOlderThan(0), table.WithRetainLast(1)))
	after, err := tx.Commit(t.Context())
	if f.must(err); len(after.Metadata().Snapshots()) != 1 {
		t.Fatal("the snapshots are still there")
	}
	f.must(f.run(h))
	f.wantAll(h)
}

// Members upsert the same keys at once, and the greatest version of each stays.
func TestSharedSessions(t *testing.T) {
	t.Parallel()
	f, shared := newFixture(t, Config{Settings: Settings{Version: "v"}}), sink.Claim{Shared: true}
	log := definition("log", 0, 1)
	exclusive := f.open(sink.Claim{}, keyed, log)
	const members, rounds = 3, 15
	var group sync.WaitGroup
	var sessions []sink.Session
	var appended []string
	for range members {
		sessions = append(sessions, f.open(shared, keyed, log))
	}
	for member, session := range sessions {
		for round := range rounds {
			appended = append(appended, fmt.Sprint(member, " ", round))
		}
		group.Go(func() {
			for round := range rounds {
				v := round*members + member
				if err := commit(session, fmt.Sprint("offset/", member), round, insert(keyed, 0, v), insert(keyed, 1, -v), insert(log, member, round)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	if err := commit(sessions[0], "offset/1", 99, insert(log, 9, 9)); !errors.Is(err, checkpoint.ErrStale) {
		t.Errorf("a member that moves another's offset gets %v", err)
	}
	if err := commit(exclusive, "position", 1); !errors.Is(err, checkpoint.ErrFenced) {
		t.Errorf("the exclusive owner gets %v", err)
	}
	wider := log.Clone()
	wider.Columns = append(wider.Columns, change.Column{ID: 3, Name: "w", Type: change.String, Nullable: true})
	for _, session := range sessions[1:] {
		f.must(session.Alter(t.Context(), &change.DDL{Tables: []change.TableChange{{Action: change.Alter, Before: log, After: wider}}}, checkpoint.Entries{"schema": "2"}))
	}
	f.open(sink.Claim{}, keyed)
	if err := commit(sessions[1], "offset/1", 99); !errors.Is(err, checkpoint.ErrFenced) {
		t.Errorf("a member gets %v after a takeover", err)
	}
	f.want(keyed, fmt.Sprint("0 ", members*rounds-1), "1 0")
	f.want(log, appended...)
}

func TestManyCommitsStayBounded(t *testing.T) {
	t.Parallel()
	manyCommits(t, 100, 10)
}

// BenchmarkManyCommits reports the time of a commit early and late among 2,000, once
// the history has its full length and every commit replaces a row.
func BenchmarkManyCommits(b *testing.B) {
	took := manyCommits(b, 2000, 100)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64((took[900]-took[700]).Microseconds())/200e3, "ms/commit-700-900")
	b.ReportMetric(float64((took[1999]-took[1799]).Microseconds())/200e3, "ms/commit-1800-2000")
}

// manyCommits upserts one row at a time, and returns the time taken up to each commit.
func manyCommits(t testing.TB, commits, snapshots int) (took []time.Duration) {
	f, values := newFixture(t, Config{Retention: Retention{Snapshots: snapshots}}), map[int]int{}
	session, start := f.open(sink.Claim{}, keyed, keyless), time.Now()
	var tagged int64
	for n := range commits {
		id := n * n % 1009
		values[id] = n
		f.must(commit(session, "position", n, insert(keyed, id, n)))
		if took = append(took, time.Since(start)); n == 0 {
			first := f.engine(keyed)
			tagged = first.CurrentSnapshot().SnapshotID
			_, _, err := engine{&directory{warehouse{f.store, f.folder}}}.CommitTable(t.Context(), first.Identifier(), nil,
				[]table.Update{table.NewSetSnapshotRefUpdate("first", tagged, table.TagRef, 0, 0, 0)})
			f.must(err)
		}
	}
	var want []string
	for id, v := range values {
		want = append(want, fmt.Sprint(id, " ", v))
	}
	f.want(keyed, want...)
	if rows, err := f.engine(keyed).Scan(table.WithSnapshotID(tagged)).ToArrowTable(t.Context()); err != nil || rows.NumRows() != 1 {
		t.Errorf("the tagged snapshot is damaged: %v", err)
	}
	for pattern, most := range map[string]int{
		"db/keyed/data/*": 30 + 3*snapshots, "db/keyed/metadata/*-m*.avro": 20 + 3*snapshots, "db/keyed/metadata/snap-*": 2 + snapshots*9/8, "db/keyed/metadata/v*.json": 21,
		"_millrace/*/metadata/*": 22, "db/keyless/metadata/*": 3,
	} {
		if got := len(f.files(pattern)); got > most {
			t.Errorf("%d files match %s, want at most %d", got, pattern, most)
		} else {
			t.Logf("%d files match %s", got, pattern)
		}
	}
	return took
}

func TestOnlyOurOwnOrphansGo(t *testing.T) {
	t.Parallel()
	f, h := newFixture(t, Config{}), newHistory(3, 10, 20)
	f.must(f.run(h))
	v, err := f.catalog.load(t.Context(), keyed.Table, nil)
	f.must(err)
	old, foreign := newPath(v, dataPath), filepath.Join(v.Location(), "data", "theirs.parquet")
	time.Sleep(2 * time.Millisecond)
	before := time.Now()
	time.Sleep(2 * time.Millisecond)
	young := newPath(v, dataPath)
	for _, path := range []string{old, foreign, young} {
		f.must(os.WriteFile(path, nil, 0o600))
	}
	f.must(sweep(t.Context(), v, before))
	for path, stays := range map[string]bool{old: false, foreign: true, young: true} {
		if _, err := os.Stat(path); stays != (err == nil) {
			t.Errorf("%s: %v", path, err)
		}
	}
	f.wantAll(h)
}

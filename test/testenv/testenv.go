// Package testenv gives tests real servers, independent readers and the
// millrace binary. It shares no code with the product.
//
// Programs are found on PATH or installed into a cache outside the checkout.
// A test that needs one is skipped under -short, and when the program cannot
// be had; with CI=true the latter fails instead. Servers listen on 127.0.0.1
// only and keep their files in a temporary folder.
//
// A package that shares servers or runs the binary cleans up through Main:
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Main runs a package's tests, then stops its shared servers and removes its
// temporary files.
func Main(m *testing.M) {
	m.Run()
	stopShared()
	if scratchLock != nil {
		_ = os.RemoveAll(scratchLock.Name())
	}
}

// scratchLock is referenced for the life of the process, or the collector
// would close it and release the lock.
var scratchLock *os.File

// scratch returns this process's temporary folder. The process holds a lock on
// it, which lets later runs recognise and remove the folders of dead ones.
var scratch = sync.OnceValues(func() (string, error) {
	const pattern = "millrace-test-*"
	others, _ := filepath.Glob(filepath.Join(os.TempDir(), pattern))
	for _, dir := range others {
		// A young folder's owner may be just about to lock it.
		if info, err := os.Stat(dir); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if held, err := lock(dir, syscall.LOCK_NB); err == nil {
			_ = os.RemoveAll(dir)
			held.Close()
		}
	}
	dir, err := os.MkdirTemp("", pattern)
	if err != nil {
		return "", err
	}
	scratchLock, err = lock(dir, 0)
	return dir, err
})

// lock takes an exclusive lock on a folder, until the file is closed.
func lock(dir string, flags int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|flags); err != nil {
		f.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return f, nil
}

// tempDir makes a folder that may outlive the test that asked for it. Its path
// is short enough to hold a Unix socket.
func tempDir(t testing.TB) string {
	t.Helper()
	parent, err := scratch()
	must(t, err)
	dir, err := os.MkdirTemp(parent, "")
	must(t, err)
	return dir
}

// FreeAddress returns a loopback address on which nothing listens. The port is
// below the range that the kernel gives to clients, so that none takes it
// while a server restarts.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := "127.0.0.1:" + strconv.Itoa(10000+rand.IntN(22000))
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
	t.Fatal("no free port on 127.0.0.1")
	return ""
}

// Eventually polls check until it returns nil, and fails the test with its
// last error once timeout has passed.
func Eventually(t testing.TB, timeout time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Process is a running or finished program. Its output may be read at any time.
type Process struct {
	// Timeout bounds Wait. It only keeps a hang from blocking the suite.
	Timeout time.Duration

	cmd            *exec.Cmd
	stdout, stderr buffer
	peak           atomic.Int64
	done           chan struct{}
}

// Start starts cmd, and captures the streams that cmd does not redirect. The
// process is killed when the test ends, or on Linux when the test process dies.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := launch(cmd)
	must(t, err)
	t.Cleanup(p.Kill)
	go p.watchMemory()
	return p
}

func launch(cmd *exec.Cmd) (*Process, error) {
	p := &Process{Timeout: 5 * time.Minute, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	dieWithParent(cmd)
	started := make(chan error)
	go func() {
		// The kernel takes the thread that started a process for its parent.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		}
	}()
	return p, <-started
}

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill sends SIGKILL and waits for the process to go.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the exit status, which is -1 after a fatal signal.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(p.Timeout):
		t.Fatalf("%s still runs after %s:\n%s", p.cmd, p.Timeout, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Succeed waits for the process, and fails the test unless its status is 0.
func (p *Process) Succeed(t testing.TB) *Process {
	t.Helper()
	if status := p.Wait(t); status != 0 {
		t.Fatalf("%s exited with status %d:\n%s", p.cmd, status, p.Output())
	}
	return p
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Output returns the standard output so far, followed by the standard error.
func (p *Process) Output() string { return p.Stdout() + p.Stderr() }

// CPU returns the processor time that the process took. It must have exited.
func (p *Process) CPU() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// PeakRSS returns the most memory that the process has held, in bytes. It is 0
// on systems other than Linux.
func (p *Process) PeakRSS() int64 { return p.peak.Load() }

// watchMemory follows the kernel's high-water mark. The figure that wait4
// reports is of no use, since it starts from the size of the test process.
func (p *Process) watchMemory() {
	for !p.Exited() {
		p.peak.Store(max(p.peak.Load(), peakRSS(p.cmd.Process.Pid)))
		time.Sleep(20 * time.Millisecond)
	}
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("MILLRACE_TEST_BINARY"); path != "" {
		return path, nil
	}
	dir, err := scratch()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "millrace")
	_, err = setUp("", "go", "build", "-o", path, "millrace/cmd/millrace")
	return path, err
})

// Millrace prepares a run of the millrace binary, which is built once per test
// process. Append to the command's Env to set variables.
func Millrace(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	path, err := binary()
	must(t, err)
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	return cmd
}

// WriteFile writes text to a new temporary folder and returns the file's path.
func WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// installTimeout turns a registry that never answers into a skip.
const installTimeout = 5 * time.Minute

func cacheDir() (string, error) {
	if dir := os.Getenv("MILLRACE_TEST_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "millrace"), err
}

// cached returns the named folder of the cache, which build creates the first
// time. Conda environments cannot be moved, so the folder is built in place and
// a marker, written last, tells a whole one from an interrupted one.
func cached(name string, build func(dir string) error) (string, error) {
	root, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	marker := filepath.Join(dir, ".ready")
	if exists(marker) {
		return dir, nil
	}
	held, err := lockCache(dir)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if exists(marker) {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := build(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

// lockCache locks a folder of the cache, which need not exist.
func lockCache(dir string) (*os.File, error) {
	path := filepath.Join(filepath.Dir(dir), ".locks", filepath.Base(dir))
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, err
	}
	return lock(path, 0)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func installConda(dir string, packages []string) error {
	// One at a time, because all environments share conda's downloads.
	held, err := lockCache(filepath.Join(filepath.Dir(dir), "conda"))
	if err != nil {
		return err
	}
	defer held.Close()
	for _, installer := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(installer); err == nil {
			args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
			_, err := setUp("", installer, append(args, packages...)...)
			return err
		}
	}
	return errors.New("install micromamba, mamba or conda")
}

// wrapper runs a program from an unpacked package with the libraries and data
// that were unpacked beside it.
const wrapper = `#!/bin/sh
usr=$(dirname "$0")/../usr
for lib in "$usr"/lib/*-linux-gnu* "$usr"/../lib/*-linux-gnu*; do
	export LD_LIBRARY_PATH="$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
	[ ! -d "$lib/libmariadb3" ] || export MARIADB_PLUGIN_DIR="$lib/libmariadb3/plugin"
done
export LUA_PATH="$usr/share/sysbench/?.lua;;"
exec "$usr/%s" "$@"
`

// installDebian unpacks packages, and those of their dependencies that the
// system lacks, into dir. Unlike installing them, this needs no root and
// starts no service.
func installDebian(dir string, packages []string) error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("install %s and put it on PATH", strings.Join(packages, ", "))
	}
	// Private package lists, because the system's may be stale or missing.
	work := filepath.Join(dir, "apt")
	defer os.RemoveAll(work)
	for _, sub := range []string{"apt/lists/partial", "apt/archives/partial", "bin"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o755); err != nil {
			return err
		}
	}
	apt := func(args ...string) (string, error) {
		options := []string{"-qq", "-o", "Dir::State::Lists=" + work + "/lists", "-o", "Dir::Cache=" + work}
		return setUp(work, "apt-get", append(options, args...)...)
	}
	if _, err := apt("update"); err != nil {
		return err
	}
	plan, err := apt(append([]string{"install", "--simulate", "--reinstall", "--no-install-recommends"}, packages...)...)
	if err != nil {
		return err
	}
	download := []string{"download"}
	for line := range strings.Lines(plan) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "Inst" {
			download = append(download, words[1])
		}
	}
	if _, err := apt(download...); err != nil {
		return err
	}
	archives, _ := filepath.Glob(filepath.Join(work, "*.deb"))
	for _, archive := range archives {
		if _, err := setUp("", "dpkg-deb", "--extract", archive, dir); err != nil {
			return err
		}
	}
	programs, _ := filepath.Glob(filepath.Join(dir, "usr", "*bin", "*"))
	for _, program := range programs {
		script := fmt.Appendf(nil, wrapper, strings.TrimPrefix(program, dir+"/usr/"))
		if err := os.WriteFile(filepath.Join(dir, "bin", filepath.Base(program)), script, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// setUp runs one step of an installation in dir and returns what it printed.
func setUp(dir, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), installTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.WaitDelay = time.Second
	p, err := launch(cmd)
	if err != nil {
		return "", err
	}
	<-p.done
	if !cmd.ProcessState.Success() {
		return "", fmt.Errorf("%s failed: %s\n%s", filepath.Base(program), cmd.ProcessState, p.Output())
	}
	return p.Stdout(), nil
}

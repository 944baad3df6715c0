//go:build !linux

package testenv

import "os/exec"

func dieWithParent(*exec.Cmd) {}

func peakRSS(int) int64 { return 0 }

//go:build !linux

package service

import "os/exec"

// DieWithParent needs a facility that only Linux has.
func DieWithParent(*exec.Cmd) {}

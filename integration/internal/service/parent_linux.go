package service

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a test that panics or times out from leaving its servers behind.
func DieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

package platform

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test run that times out from leaving cmd behind.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

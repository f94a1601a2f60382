//go:build !linux

package platform

import "os/exec"

// dieWithParent does nothing, since only Linux has a way.
func dieWithParent(*exec.Cmd) {}

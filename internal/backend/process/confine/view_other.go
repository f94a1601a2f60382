//go:build !linux

package confine

import (
	"errors"
	"os"
	"os/exec"
)

var errNotLinux = errors.New("only Linux has the namespaces for it")

func configure(cmd *exec.Cmd, confined bool) (err error) {
	if confined {
		return errNotLinux
	}
	cmd.Path, err = os.Executable()
	return err
}

func (*View) enter() error { return errNotLinux }

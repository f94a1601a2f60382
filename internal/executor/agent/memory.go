package agent

import (
	"io/fs"
	"net"
	"regexp"
)

var someOOMKill = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

// UntilOutOfMemory returns a listener that closes, and answers no more, once the kernel has killed a process
// of the container for want of memory. cgroup is the container's own.
//
// Most nodes kill the whole container then, and Kubernetes says why. One with cgroup v1 or singleProcessOOMKill
// kills one process and says nothing, unless the container ends too.
func UntilOutOfMemory(listener net.Listener, cgroup fs.FS) net.Listener {
	return memoryListener{listener, cgroup}
}

type memoryListener struct {
	net.Listener

	cgroup fs.FS
}

func (l memoryListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return memoryConn{conn, l}, nil
}

type memoryConn struct {
	net.Conn

	listener memoryListener
}

func (c memoryConn) Write(p []byte) (int, error) {
	for _, name := range []string{"memory.events", "memory/memory.oom_control"} {
		counts, _ := fs.ReadFile(c.listener.cgroup, name) // each version of cgroups has one of them
		if someOOMKill.Match(counts) {
			_ = c.listener.Close() // another connection may have closed it
			return 0, net.ErrClosed
		}
	}
	return c.Conn.Write(p)
}

package process

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tenon-faas/tenon/internal/base/backoff"
)

// The master of a pre-fork server, such as Gunicorn or Puma, kills a worker whose last heartbeat is too old.
// After a sleep they all are, so a master wakes a little later than its workers.
const workersHeadStart = 100 * time.Millisecond

// holdMasters keeps a frozen instance's masters from going on at the thaw, and returns them.
func (in *instance) holdMasters() (masters []*os.Process) {
	for _, pid := range findMasters(in.group.Load().PIDs(), in.pid()) {
		if master, err := os.FindProcess(pid); err == nil && master.Signal(syscall.SIGSTOP) == nil {
			masters = append(masters, master)
		}
	}
	return masters
}

// releaseMasters lets them go on, once their workers have had their head start.
func (in *instance) releaseMasters(masters []*os.Process) {
	if len(masters) == 0 {
		return
	}
	in.tenant.Load().Go(func(context.Context) {
		backoff.Sleep(in.ctx, workersHeadStart)
		for _, master := range masters {
			_ = master.Signal(syscall.SIGCONT) // it may have been killed
			_ = master.Release()
		}
	})
}

// findMasters returns the processes that share a socket with a child. The shell at the root only waits, so it is none.
func findMasters(pids []string, root int) (masters []int) {
	sockets := map[int][]string{}
	parents := map[int]int{}
	for _, text := range pids {
		pid, _ := strconv.Atoi(text) // the kernel has written it
		process, err := procfs.NewProc(pid)
		if err != nil || pid == root {
			continue
		}
		stat, _ := process.Stat() // both are empty if the process has ended
		targets, _ := process.FileDescriptorTargets()
		parents[pid] = stat.PPID
		sockets[pid] = slices.DeleteFunc(targets, func(target string) bool { return !strings.HasPrefix(target, "socket:") })
	}
	for child, parent := range parents {
		isInherited := func(socket string) bool { return slices.Contains(sockets[parent], socket) }
		if slices.ContainsFunc(sockets[child], isInherited) && !slices.Contains(masters, parent) {
			masters = append(masters, parent)
		}
	}
	return masters
}

package platform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A Process is one that Linux's /proc showed at some time.
type Process struct {
	PID int

	parent int
	born   string // tells it from a later process with the same PID
}

// Alive reports whether the process still runs.
func (p Process) Alive() bool {
	now, ok := inspect(p.PID)
	return ok && now.born == p.born
}

// Spare is the Tenant of an instance that waits in a shared pool.
const Spare = "(spare)"

// Tenant returns the namespace whose instance or build the process is, or "".
func (p Process) Tenant() string {
	began, _, _ := strings.Cut(p.getenv("TENON_INSTANCE"), "/")
	if now, err := os.ReadFile(fmt.Sprintf("/proc/%d/root/etc/podinfo/namespace", p.PID)); began == Spare && err == nil {
		return string(now)
	}
	return began
}

// environ returns the process's variables, or "" once it has ended. The kernel shows
// none while a process is changing its program, as each instance does once, so that is waited out.
func (p Process) environ() (environ string) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = poll(ctx, func() error { // after that long, it really has none
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
		environ = string(data)
		if environ == "" && p.Alive() {
			return errors.New("it shows no variables")
		}
		return nil
	})
	return environ
}

func (p Process) getenv(name string) string {
	for entry := range strings.SplitSeq(p.environ(), "\x00") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// inspect reports false for a process that has ended.
func inspect(pid int) (Process, bool) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	stat := string(data)
	// The program's name comes first, in brackets, and may have spaces in it.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	// A process is a zombie once its first thread has ended, and has its files until the last has.
	if err != nil || len(fields) < 20 || fields[0] == "Z" && fields[17] == "1" {
		return Process{}, false
	}
	parent, err := strconv.Atoi(fields[1])
	return Process{PID: pid, parent: parent, born: fields[19]}, err == nil
}

func children(parent int) []Process {
	var found []Process
	dirs, _ := filepath.Glob("/proc/[0-9]*") // fails only on a bad pattern
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if p, ok := inspect(pid); ok && p.parent == parent {
			found = append(found, p)
		}
	}
	return found
}

package process

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// capped returns the limits that a tenant asks for, within its bounds.
func (w walls) capped(asked cgroup.Limits) cgroup.Limits {
	if most := int64(w.MaxMemory); most > 0 && (asked.Memory == 0 || asked.Memory > most) {
		asked.Memory = most
	}
	asked.Processes = int64(w.MaxProcesses)
	asked.ShareCPU = w.shareCPU
	return asked
}

// A bound is one that the kernel holds a sandbox to.
type bound struct {
	name, text string
	// met reports whether the sandbox is at the bound, or has been since the last call.
	met func() bool
	was bool // what met returned last
}

// bounds returns those of the sandbox's bounds that are set.
func (s *sandbox) bounds(group *cgroup.Group, limits cgroup.Limits) []*bound {
	memoryAnnotation, scratchAnnotation := "max-memory", "max-scratch"
	if s.builds.Load() {
		memoryAnnotation, scratchAnnotation = "max-build-memory", "max-build-scratch"
	}
	var all []*bound
	if limits.Memory > 0 {
		text := fmt.Sprintf("out of memory at its limit of %d MiB", limits.Memory>>20)
		if limits.Memory == int64(s.walls.MaxMemory) {
			text += seeAnnotation(memoryAnnotation)
		}
		all = append(all, &bound{name: "max-memory", text: text, met: hasGrown(group.Kills)})
	}
	if s.walls.MaxProcesses > 0 {
		text := fmt.Sprintf("at its limit of %d processes and threads", limits.Processes) + seeAnnotation("max-processes")
		all = append(all, &bound{name: "max-processes", text: text, met: hasGrown(group.RefusedForks)})
	}
	if s.walls.MaxOpenFiles > 0 {
		text := fmt.Sprintf("at its limit of %d open files", s.walls.MaxOpenFiles.Int()) + seeAnnotation("max-open-files")
		met := func() bool { return slices.ContainsFunc(group.PIDs(), s.isOutOfFiles) }
		all = append(all, &bound{name: "max-open-files", text: text, met: met})
	}
	if s.walls.MaxScratch > 0 {
		text := fmt.Sprintf("at its limit of %s of scratch space", s.walls.MaxScratch.Size()) + seeAnnotation(scratchAnnotation)
		all = append(all, &bound{name: "max-scratch", text: text, met: s.isOutOfScratch})
	}
	return all
}

func seeAnnotation(name string) string {
	return " (the annotation " + tenant.AnnotationPrefix + name + ")"
}

// hasGrown returns a function that reports whether count has risen since its last call.
func hasGrown(count func() int) func() bool {
	last := 0
	return func() bool {
		before := last
		last = count()
		return last > before
	}
}

func (s *sandbox) isOutOfFiles(pid string) bool {
	open, _ := os.ReadDir("/proc/" + pid + "/fd") // none if it has ended
	return nearly(len(open), s.walls.MaxOpenFiles.Int())
}

func (s *sandbox) isOutOfScratch() bool {
	used, size := s.scratchPages()
	return size > 0 && nearly(used, size)
}

// scratchPages returns how many pages of its scratch space are used, and how many there are. Both are 0 if it has none.
func (s *sandbox) scratchPages() (used, size int) {
	var fs syscall.Statfs_t
	if raw, err := s.scratch.Load().SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Fstatfs(int(fd), &fs) }) // it may have been closed
	}
	return int(fs.Blocks - fs.Bfree), int(fs.Blocks)
}

// nearly allows for what a process has given back since it failed to get more.
func nearly(used, limit int) bool { return used >= limit-max(limit/50, 2) }

// watchBounds tells a sandbox each bound that it meets, which the kernel's error
// does not name. One that stays at a bound could never serve again, so it is
// ended, to be replaced. stop returns the bound that it met last, if that was lately.
func (s *sandbox) watchBounds(group *cgroup.Group, limits cgroup.Limits, end func()) (stop func() string) {
	bounds := s.bounds(group, limits)
	look := func() (lately string, stuck bool) {
		for _, b := range bounds {
			met := b.met()
			if met && !b.was {
				s.reportRefusal(b.name, b.text)
			}
			if met || b.was {
				lately, stuck = b.text, stuck || met && b.was
			}
			b.was = met
		}
		return lately, stuck
	}
	watching := work.NewGroup(s.ctx)
	if s.walls.Bounds != (tenant.Bounds{}) {
		watching.Go(func(ctx context.Context) {
			for backoff.Sleep(ctx, time.Second) && s.awaitAwake(ctx) {
				if _, stuck := look(); stuck {
					end()
				}
			}
		})
	}
	return func() string {
		watching.End()
		lately, _ := look()
		return lately
	}
}

package process

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/tenon-faas/tenon/internal/base/logtag"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/confine"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/network"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// walls are what a sandbox has beyond files and processes of its own.
type walls struct {
	tenant.Bounds

	user     int // 0 for the server's own
	filter   []byte
	network  bool
	scratch  bool // it writes only to memory, MaxScratch bytes at most
	shareCPU bool // its control group is below its tenant's
	required bool // it does not run if its limits cannot be set
}

func (b *Backend) planWalls(user int) error {
	b.walls = walls{network: true, scratch: true, shareCPU: true, required: true}
	if os.Geteuid() == 0 {
		b.walls.user = user
		if user <= 0 {
			return fmt.Errorf("--function-user is %d; give the ID of a user who is not root, and owns nothing on this machine", user)
		}
		syscall.Umask(0o022) // that user must be able to read the code that the server unpacks
	}
	b.buildEnv = slices.DeleteFunc(slices.Clone(b.buildEnv), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		if isCache(name, value) {
			b.log.Warn("Leaving a --build-env out, since tenants share no cache behind the walls", "variable", name)
		}
		return isCache(name, value)
	})
	return nil
}

func (b *Backend) wallsFor(t *tenant.Tenant) walls {
	w := b.walls
	w.Bounds = t.Info().Bounds
	w.scratch = w.scratch || w.MaxScratch > 0 && b.unconfined == nil
	return w
}

// addWalls puts the sandbox's walls into its view.
func (s *sandbox) addWalls(view *confine.View, j job) (h handover, err error) {
	if view == nil {
		return h, nil
	}
	view.User, view.Filter = s.walls.user, s.walls.filter
	if s.walls.scratch {
		view.Scratch = &confine.Scratch{Size: int64(s.walls.MaxScratch), Dirs: append(s.inMemory, "/tmp")}
	}
	if s.walls.network {
		hosts, _ := os.ReadFile("/etc/hosts") // a machine need have neither
		resolvConf, _ := os.ReadFile("/etc/resolv.conf")
		var files map[string]string
		files, h.machine = network.Resolver(string(hosts), string(resolvConf))
		maps.Copy(view.Files, files)
		ipv4, ipv6 := network.Addresses()
		view.Network = &confine.Network{IPv4: ipv4.As4(), IPv6: ipv6.As16(), MTU: network.MTU, Inbound: j.inbound}
	}
	if s.walls.scratch || s.walls.network {
		h.ours, h.theirs, err = socketPair()
	}
	return h, err
}

// reportRefusal counts a refusal, and explains it in the function's or the build's log.
func (s *sandbox) reportRefusal(reason, explanation string) {
	s.tenant.Load().Refused(reason)
	s.advise(explanation)
}

// advise writes a line that a function's log has as a warning. A build's log has no levels.
func (s *sandbox) advise(explanation string) {
	tag := logtag.Make("warn", "")
	if s.builds.Load() {
		tag = ""
	}
	fmt.Fprintln(&s.output, tag+"tenon:", explanation)
}

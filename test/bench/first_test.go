package bench_test

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/internal/measured"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

var (
	idleTenants = flag.Int("tenants", 1000, "idle tenants, of which some get a first call")
	modules     = flag.String("modules", "", "a directory in which `npm install workerd express` has been run")
)

// apart is the time between first calls.
const apart = 250 * time.Millisecond

// loader has workerd start an isolate for each path.
const (
	loader = `export default {fetch: (request, env) => env.LOADER.get(new URL(request.url).pathname, () => ({
	compatibilityDate: '2026-01-01', mainModule: 'hello.js', modules: {'hello.js': "export default {fetch: () => new Response('hello')};"},
})).getEntrypoint().fetch(request)};`
	loaderConfig = `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
	services = [(name = "loader", worker = (
		compatibilityDate = "2026-01-01", modules = [(name = "loader.js", esModule = embed "loader.js")], bindings = [(name = "LOADER", workerLoader = ())]))],
	sockets = [(name = "http", address = "127.0.0.1:%s", http = (), service = "loader")]);`
)

func needModules(t *testing.T) {
	if *modules == "" {
		t.Skip("it needs -modules")
	}
}

// serveWorkerd returns the URL of a workerd that has an isolate for each path.
func serveWorkerd(t *testing.T, p *platform.Platform) string {
	port := freePort(t)
	p.WriteFiles(map[string]string{"loader.js": loader, "config.capnp": fmt.Sprintf(loaderConfig, port)})
	programs, _ := filepath.Glob(filepath.Join(*modules, "node_modules/@cloudflare/workerd-*/bin/workerd"))
	if len(programs) == 0 {
		t.Fatalf("there is no workerd in %s", *modules)
	}
	background(t, exec.Command(programs[0], "serve", "--experimental", filepath.Join(p.Dir(), "config.capnp")))
	url := "http://127.0.0.1:" + port
	p.Router().At(url).WaitForBody("/", "hello")
	return url
}

// startWorkerd returns what times the first call of another isolate.
func startWorkerd(t *testing.T, p *platform.Platform) (first func() time.Duration) {
	workerd, n := p.Router().At(serveWorkerd(t, p)), 0
	return func() time.Duration {
		n++
		return timed(func() { workerd.Expect(fmt.Sprint("/", n), "hello") })
	}
}

// crowd returns tenants that each have a function with a route, and have had no call.
func crowd(p *platform.Platform, n int, options ...platform.Option) (all []*platform.Tenant) {
	for i := range n {
		shop := p.Onboard(fmt.Sprint("idle", i)) // among thousands, random names alone would collide
		shop.Deploy("hello", append([]platform.Option{platform.Code(platform.Node, hello), platform.PoolSize(3), platform.At("/" + shop.Name)}, options...)...)
		all = append(all, shop)
	}
	all[n-1].WaitForRoute("hello")
	pause()
	return all
}

func firstCall(n *platform.Tenant) time.Duration {
	return timed(func() { n.Expect("/"+n.Name, "hello") })
}

// takeTurns gives each round the median of nine of each contestant's figures.
func takeTurns(ours, theirs *series, our, their func() time.Duration) {
	for range *rounds {
		var a, b []time.Duration
		for range 9 {
			time.Sleep(apart)
			b = append(b, their())
			time.Sleep(apart)
			a = append(a, our())
		}
		ours.addTime(measured.Quantile(a, 0.5))
		theirs.addTime(measured.Quantile(b, 0.5))
	}
}

// each returns what calls do with one of all after another.
func each[T any](all []T, do func(T) time.Duration) func() time.Duration {
	return func() time.Duration {
		defer func() { all = all[1:] }()
		return do(all[0])
	}
}

func TestStandaloneFirstCallOfAnIdleTenant(t *testing.T) {
	needModules(t)
	suite.NeedWalls(t)
	for isolation, most := range map[string]float64{"trusted": 1, "": 1.25} {
		name := cmp.Or(isolation, "the default")
		t.Run(name, func(t *testing.T) {
			p := suite.Dedicated(t, "--isolation="+isolation)
			all, isolate := crowd(p, *idleTenants), startWorkerd(t, p)
			spares := series{format: "%.0f MB"}
			spares.add(0)
			for _, process := range p.Standalone().Processes() {
				spares.values[0] += kilobytes(t, fmt.Sprintf("/proc/%d/smaps_rollup", process.PID), "Pss") * 1024 / 1e6
			}
			ours, theirs := series{format: "%.1f ms"}, series{format: "workerd, %.1f"}
			takeTurns(&ours, &theirs, each(all, firstCall), isolate)
			record(fmt.Sprintf("First call of one of %d idle tenants, %s", len(all), name), ours, theirs, target{most: most})
			recordBound(fmt.Sprintf("Memory of all empty instances, %s", name), spares, 80)
		})
	}
}

// pythonProgram returns the interpreter itself, and not a shim.
func pythonProgram(t *testing.T) string {
	program, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	must(t, err)
	return string(program)
}

func TestStandaloneFirstCallOfPython(t *testing.T) {
	p := suite.Dedicated(t)
	all := crowd(p, 9**rounds, platform.Code(platform.Python, "def main():\n    return 'hello'\n"))
	program := pythonProgram(t)
	ours, theirs := series{format: "%.1f ms"}, series{format: "`python3 -c pass`, %.1f"}
	takeTurns(&ours, &theirs, each(all, func(n *platform.Tenant) time.Duration {
		defer time.Sleep(apart) // Python, with Flask, takes that much longer to replace
		return firstCall(n)
	}), func() time.Duration {
		return timed(func() { must(t, exec.Command(program, "-c", "pass").Run()) })
	})
	record("First call, Python", ours, theirs, target{most: 0.5})
}

// withExpress returns the files of an app whose index.js is main.
func withExpress(t *testing.T, main string) map[string]string {
	files := map[string]string{"index.js": main}
	tree := os.DirFS(*modules)
	must(t, fs.WalkDir(tree, "node_modules", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() && !strings.Contains(name, "workerd") {
			text, _ := fs.ReadFile(tree, name)
			files[name] = string(text)
		}
		return err
	}))
	return files
}

func TestStandaloneFirstCallOfExpress(t *testing.T) {
	needModules(t)
	files := withExpress(t, `module.exports = require('express')().use((_, response) => response.send('hello'));`)
	p := suite.Dedicated(t, "--sleep-memory=0")
	p.WriteFiles(files)
	small := crowd(p, 9**rounds)
	apps := crowd(p, 9**rounds, platform.Code(platform.Node, platform.Zip(files)), idlesSoon)
	for _, work := range []string{"whose code has yet to be unpacked", "that has run before"} {
		ours, theirs, trivial := series{format: "%.0f ms"}, series{format: "1.2 × `require`, and a first call, %.0f"}, each(small, firstCall)
		takeTurns(&ours, &theirs, each(apps, firstCall), func() time.Duration {
			node := exec.Command("node", "-e", `const began = performance.now(); require('./index.js'); process.stdout.write(performance.now() - began + 'ms')`)
			node.Dir = p.Dir()
			out, _ := node.Output()
			took, err := time.ParseDuration(string(out))
			must(t, err)
			time.Sleep(apart)
			return took*12/10 + trivial()
		})
		record("First call of an Express app "+work, ours, theirs, target{most: 1})
		for _, n := range apps {
			n.WaitForNoWorkloads()
		}
		small = crowd(p, 9**rounds)
	}
}

func TestStandaloneHundredTenantsColdAtOnce(t *testing.T) {
	p := suite.Dedicated(t)
	cold, nodes := series{format: "%.0f ms"}, series{format: "100 Nodes, %.0f"}
	for range min(*rounds, 3) {
		all := crowd(p, 100)
		nodes.addTime(startNodes(t, len(all)))
		cold.addTime(timed(func() {
			var wg sync.WaitGroup
			for _, n := range all {
				wg.Go(func() {
					if reply, err := n.Try(platform.Request{Path: "/" + n.Name}); reply.Status != http.StatusOK {
						t.Errorf("got %v, error %v", reply, err)
					}
				})
			}
			wg.Wait()
		}))
		for _, n := range all {
			n.Offboard()
		}
	}
	record("100 tenants cold at once", cold, nodes, target{most: 1.1})
}

func TestStandaloneWarmCallsOfManyTenants(t *testing.T) {
	needModules(t)
	p := suite.Dedicated(t)
	all, workerd := crowd(p, 200, slots(2000)), serveWorkerd(t, p)
	var paths []string
	for _, n := range all {
		firstCall(n)
		paths = append(paths, "/"+n.Name)
	}
	spread, one := series{format: "%.0f calls/s"}, series{format: "one tenant, %.0f"}
	spreadCPU, oneCPU := series{format: "%.1f µs"}, series{format: "one tenant, %.1f"}
	race := func(paths []string, rate, cpu *series) {
		before := cpuTime(t, p.Standalone().PID())
		calls, perSecond := hammerPaths(t, p.Endpoints().Router, paths, 32)
		rate.add(perSecond)
		cpu.add((cpuTime(t, p.Standalone().PID()) - before) / calls)
	}
	isolates := series{format: "workerd with 200 isolates, %.0f"}
	hammerPaths(t, workerd, paths, 32)
	race(paths[:1], &series{}, &series{})
	race(paths, &series{}, &series{})
	for range *rounds {
		race(paths[:1], &one, &oneCPU)
		race(paths, &spread, &spreadCPU)
		_, perSecond := hammerPaths(t, workerd, paths, 32)
		isolates.add(perSecond)
	}
	record("Warm calls spread over 200 tenants", spread, isolates, target{least: 0.6})
	record("The same", spread, one, target{})
	record("Router CPU per call, likewise", spreadCPU, oneCPU, target{})
}

package bench_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/test/internal/measured"
	"github.com/tenon-faas/tenon/test/internal/platform"
	"github.com/tenon-faas/tenon/test/internal/wheels"
)

var sleepers = flag.Int("sleepers", 500, "apps whose memory is measured while they sleep")

const (
	fastAPIApp = `from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
app = FastAPI()
@app.get('/', response_class=PlainTextResponse)
async def root():
    return 'hello'
`
	djangoApp = `from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=['*'], SECRET_KEY='none')
urlpatterns = [path('', lambda request: HttpResponse('hello'))]
application = get_wsgi_application()
`
	nextPackage = `{"scripts": {"build": "next build", "start": "next start"},
		"dependencies": {"next": "16.4.3", "react": "19", "react-dom": "19"}}`
	nextRoute = `export const dynamic = 'force-dynamic';
		export const GET = () => new Response('hello');`
	goProgram = `package main
import ("io"; "net/http"; "os")
func main() {
	http.ListenAndServe(":"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "hello") }))
}`
)

func fastAPIFiles() map[string]string {
	return map[string]string{"main.py": fastAPIApp, "requirements.txt": "fastapi\nuvicorn\n"}
}

// deployApp deploys files as a customer would, to a tenant of their own, and has the app idle after a second.
func deployApp(p *platform.Platform, files map[string]string) *platform.Tenant {
	n := p.Onboard("app")
	inDir := map[string]string{}
	for name, text := range files {
		inDir[filepath.Join(n.Name, name)] = text
	}
	p.WriteFiles(inDir)
	n.CLI("deploy", n.Name).OK()
	n.CLI("fn", "update", "--name", n.Name, "--idletimeout", "1").OK()
	n.WaitForBody("/"+n.Name+"/", "hello")
	return n
}

func callApp(n *platform.Tenant) time.Duration {
	return timed(func() { n.Expect("/"+n.Name+"/", "hello") })
}

// On a machine with swap, these are the figures of apps that have been paged out.
func TestStandaloneFirstCallOfASleeper(t *testing.T) {
	needModules(t)
	p := suite.Dedicated(t, wheels.ServeWithNPM(t)...)
	p.NeedSleep()
	express := crowd(p, 1, writeExpressProgram(t, p), idlesSoon, func(d *platform.Deployment) {
		d.Trigger = new(platform.Prefix(string(d.Trigger.RelativeURL), "hello"))
	})[0]
	callApp(express)
	apps := []struct {
		name          string
		tenant        *platform.Tenant
		againstWorker bool
		first, warm   series
	}{
		{name: "Express app", againstWorker: true, tenant: express},
		{name: "FastAPI app", againstWorker: true, tenant: deployApp(p, fastAPIFiles())},
		{name: "Django app", tenant: deployApp(p, map[string]string{
			"app.py": djangoApp, "Procfile": "web: gunicorn app\n", "requirements.txt": "Django\ngunicorn\n",
		})},
		{name: "Next.js app", tenant: deployApp(p, map[string]string{"package.json": nextPackage, "app/route.js": nextRoute})},
		{name: "Go program", tenant: deployApp(p, map[string]string{"main.go": goProgram, "go.mod": "module app\n\ngo 1.22\n"})},
	}
	isolate, isolates := startWorkerd(t, p), series{format: "workerd, %.1f"}
	for range *rounds {
		first, warm := make([][]time.Duration, len(apps)), make([][]time.Duration, len(apps))
		var started []time.Duration
		for range 5 {
			for _, app := range apps {
				app.tenant.WaitForSleepers(1)
			}
			time.Sleep(2 * apart) // in which they are paged out
			started = append(started, isolate())
			for i, app := range apps {
				time.Sleep(apart / 2)
				first[i] = append(first[i], callApp(app.tenant))
				time.Sleep(apart / 2)
				warm[i] = append(warm[i], callApp(app.tenant))
			}
		}
		isolates.addTime(measured.Quantile(started, 0.5))
		for i := range apps {
			apps[i].first.addTime(measured.Quantile(first[i], 0.5))
			apps[i].warm.addTime(measured.Quantile(warm[i], 0.5) + 3*time.Millisecond)
		}
	}
	for _, app := range apps {
		app.first.format, app.warm.format = "%.1f ms", "a warm call and 3 ms, %.1f"
		switch {
		case machine.Swap().Total > 0:
			record("First call of a sleeping "+app.name+", paged out", app.first, isolates, target{})
		case app.againstWorker:
			record("First call of a sleeping "+app.name, app.first, isolates, target{most: 0.5})
		default:
			record("First call of a sleeping "+app.name, app.first, app.warm, target{most: 1})
		}
	}
}

func TestStandaloneThawFromSwap(t *testing.T) {
	needModules(t)
	if machine.Swap().Total == 0 {
		t.Skip("it needs swap")
	}
	p := suite.Dedicated(t)
	p.NeedSleep()
	app := crowd(p, 1, writeExpressProgram(t, p), idlesSoon)[0]
	firstCall(app)

	cmd, addr := expressAlone(t, p)
	must(t, cmd.Start())
	groups := cgroup.Open("/proc/self", "bench-").Tenant("alone", func() int64 { return 0 })
	group, err := groups.Limit("express", cmd.Process.Pid, cgroup.Limits{Memory: 512 << 20})
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		must(t, group.Remove())
	}()
	must(t, err)
	alone := p.Router().At("http://" + addr)
	alone.WaitForBody("/", "hello")

	ours, theirs := series{format: "%.1f ms"}, series{format: "the same thaw with no Tenon, %.1f"}
	for range 3 * *rounds {
		must(t, group.Freeze())
		for more := true; more; {
			more = group.PageOut()
		}
		app.WaitForSleepers(1)
		time.Sleep(4 * apart) // in which it is paged out
		theirs.addTime(timed(func() {
			must(t, group.Thaw())
			alone.Expect("/", "hello")
		}))
		time.Sleep(apart)
		ours.addTime(firstCall(app))
	}
	record("First call of a sleeping Express app, from swap", ours, theirs, target{most: 1.25})
}

func TestStandaloneMemoryOfSleepers(t *testing.T) {
	needModules(t)
	if machine.Swap().Total == 0 {
		t.Skip("it needs swap")
	}
	const filesEach, warm = 64, 100 // as docs/reference/limits.md has them
	if machine.OpenFiles().Instances*16 < (*sleepers+warm/2)*filesEach {
		t.Skip("it needs a higher limit of open files, or fewer -sleepers")
	}
	p := suite.Dedicated(t)
	p.NeedSleep()
	all := crowd(p, *sleepers, writeExpressProgram(t, p), idlesSoon)
	// What the kernel cannot take back, on the whole machine.
	used := func() (bytes float64) {
		for _, field := range []string{"AnonPages", "Shmem", "SUnreclaim", "KernelStack", "PageTables", "Percpu"} {
			bytes += kilobytes(t, "/proc/meminfo", field) * 1024
		}
		return bytes
	}
	before := used()
	for _, n := range all {
		firstCall(n)
	}
	for _, n := range all {
		n.WaitForSleepers(1)
	}
	pause()
	memory := series{format: "%.1f MB"}
	memory.add((used() - before) / float64(len(all)) / 1e6)
	recordBound(fmt.Sprintf("Memory of each of %d Express apps, paged out", len(all)), memory, 3)
}

func TestStandaloneFirstCallAfterARestart(t *testing.T) {
	flags := wheels.Serve(t)
	p := suite.Dedicated(t, flags...)
	app := deployApp(p, fastAPIFiles())
	alone := filepath.Join(t.TempDir(), "app")
	ours, theirs := series{format: "%.0f ms"}, series{format: "its own start, %.0f"}
	for round := range *rounds * 3 {
		p.Stop()
		if round == 0 {
			kept, err := filepath.Glob(filepath.Join(p.Standalone().DataDir(), "unpacked", "*", "*"))
			if err != nil || len(kept) != 1 {
				t.Fatalf("the server has kept %v, error %v", kept, err)
			}
			must(t, os.CopyFS(alone, os.DirFS(kept[0])))
		}
		p.Start(flags...)
		pause() // in which the pool fills
		ours.addTime(callApp(app))
		port := freePort(t)
		uvicorn := exec.Command(pythonProgram(t), "-m", "uvicorn", "main:app", "--port", port)
		uvicorn.Dir = alone
		theirs.addTime(timeStart(t, uvicorn, "127.0.0.1:"+port))
	}
	record("First call of a FastAPI app after a restart", ours, theirs, target{most: 1.2})
}

func TestStandaloneCallsThatWait(t *testing.T) {
	needModules(t)
	const calls = 200
	files := withExpress(t, `require('express')().use((request, response) => setTimeout(() => response.send('hello'), request.query.ms ?? 0))
		.listen(process.env.PORT, process.env.HOST);`)
	p := suite.Dedicated(t)
	p.WriteFiles(files)
	alone, addr := expressAlone(t, p)
	background(t, alone)
	p.Router().At("http://"+addr).WaitForBody("/", "hello")
	n := crowd(p, 1, platform.Code(platform.Node, platform.Zip(files)), runsIndex)[0]
	firstCall(n)
	burst := func(url string) time.Duration {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		return timed(func() {
			var callers sync.WaitGroup
			for range calls {
				callers.Go(func() {
					if _, body, err := get(client, url+"?ms=500"); body != "hello" {
						t.Errorf("got %q, error %v", body, err)
					}
				})
			}
			callers.Wait()
		})
	}
	ours, theirs, instances := series{format: "%.0f ms"}, series{format: "the app alone, %.0f"}, series{format: "%.0f"}
	for range *rounds {
		pause()
		theirs.addTime(burst("http://" + addr + "/"))
		pause()
		ours.addTime(burst(p.Endpoints().Router + "/" + n.Name))
		instances.add(float64(len(n.Instances())))
	}
	record("200 calls that each wait 0.5 s", ours, theirs, target{most: 1.25})
	recordBound("Their instances", instances, 2)
}

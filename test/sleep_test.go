package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
	"github.com/tenon-faas/tenon/test/internal/wheels"
)

// countingServer answers with the number of calls that its process has had.
const countingServer = `let calls = 0;
process.on('SIGTERM', () => { console.log('the hook has run'); process.exit(); });
require('node:http').createServer((_, response) => response.end('call ' + ++calls)).listen(process.env.PORT);`

func asCommand(code string) platform.Option {
	return func(d *platform.Deployment) {
		platform.Code(platform.Node, platform.Zip(map[string]string{"server.js": code}))(d)
		d.Function.Style, d.Function.Command = v1.StyleProgram, "node server.js"
	}
}

func sleepingTenant(p *platform.Platform) *platform.Tenant {
	p.NeedSleep()
	return p.Onboard("shop")
}

func TestStandaloneAnIdleInstanceSleepsAndGoesOnWhereItWas(t *testing.T) {
	for name, code := range map[string]platform.Option{
		"a command":             asCommand(countingServer),
		"a module that listens": platform.Code(platform.Node, countingServer),
		"Node":                  platform.Code(platform.Node, "let calls = 0; module.exports = async () => 'call ' + ++calls;"),
		"Python":                platform.Code(platform.Python, "calls = []\ndef main():\n    calls.append(1)\n    return f'call {len(calls)}'\n"),
		"shell":                 platform.Code(platform.Binary, `echo >>/tmp/calls; printf 'call %d' "$(wc -l </tmp/calls)"`),
	} {
		t.Run(name, func(t *testing.T) {
			shop := sleepingTenant(suite.Shared(t))
			shop.Deploy("count", code, idleAfter(1))
			shop.WaitForRoute("count")
			shop.WaitForStatus("/count", http.StatusOK, "call 1")
			for call := 2; call <= 3; call++ {
				shop.WaitForSleepers(1)
				shop.Expect("/count", fmt.Sprint("call ", call))
			}
			shop.WaitForSleepers(1)
			shop.Offboard()
			shop.WaitForNothingHeld()
			must(t, shop.HasInstances(0))
		})
	}
}

func TestStandaloneAPreforkServerKeepsItsWorkerThroughASleep(t *testing.T) {
	p := suite.Dedicated(t, wheels.Serve(t)...)
	p.NeedSleep()
	shop := p.Onboard("shop")
	p.WriteFiles(map[string]string{
		"app/Procfile": "web: gunicorn --timeout 2 app\n", "app/requirements.txt": "gunicorn\n",
		"app/app.py": "import os, time\ndef application(_, start):\n    time.sleep(0.05)\n    start('200 OK', [])\n    return [b'%d' % os.getpid()]\n",
	})
	shop.CLI("deploy", "app").OK()
	shop.CLI("fn", "update", "--name", "app", "--idletimeout", "1").OK()
	worker := shop.WaitForStatus("/app/", http.StatusOK).Body
	for range 3 {
		shop.WaitForSleepers(1)
		p.Consistently("it sleeps past Gunicorn's timeout", 2500*time.Millisecond, func() error { return shop.HasInstances(1) })
		shop.Expect("/app/", worker)
	}
}

func TestStandaloneAGoFunctionSleepsUnlessACallHasLeftAGoroutine(t *testing.T) {
	p := suite.Shared(t)
	shop := sleepingTenant(p)
	p.WriteFiles(map[string]string{"count.go": `package main
import ("fmt"; "net/http"; "time")
var calls int
func Handler(w http.ResponseWriter, r *http.Request) {
	calls++
	fmt.Fprint(w, "call ", calls)
	if calls == 2 {
		go func() { time.Sleep(4 * time.Second); fmt.Println("the work is done") }()
	}
}`})
	shop.CLI("deploy", "count.go").OK()
	cli(shop, "fn update --name count --idletimeout 1").OK()
	shop.WaitForBody("/count", "call 1")
	shop.WaitForSleepers(1)
	shop.Expect("/count", "call 2")
	waitForLogs(p, shop, "count", "the work is done")
}

func TestStandaloneAnInstanceWithWorkLeftIsNotFrozen(t *testing.T) {
	for name, code := range map[string]platform.Option{
		"Node": platform.Code(platform.Node, `module.exports = async () => (setTimeout(console.log, 4000, 'the work is done'), 'ok');`),
		"Python": platform.Code(platform.Python, "import threading\ndef main():\n"+
			"    timer = threading.Timer(4, print, ['the work is done'])\n    timer.daemon = False\n    timer.start()\n    return 'ok'\n"),
		"shell": platform.Code(platform.Binary, `(sleep 4; echo 'the work is done' >/proc/$PPID/fd/2) >/dev/null 2>&1 & printf ok`),
	} {
		t.Run(name, func(t *testing.T) {
			p := suite.Shared(t)
			shop := sleepingTenant(p)
			shop.Deploy("work", code, idleAfter(0))
			shop.WaitForBody("/work", "ok")
			waitForLogs(p, shop, "work", "the work is done")
		})
	}
}

func TestStandaloneAnInstanceWithAConnectionIsStopped(t *testing.T) {
	for name, open := range map[string]func(*testing.T, ...string) *platform.Platform{"walls": suite.Dedicated, "trusted": suite.Trusted} {
		t.Run(name, func(t *testing.T) {
			p := open(t)
			shop := sleepingTenant(p)
			database, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			defer database.Close()
			host, port, _ := net.SplitHostPort(strings.TrimPrefix(p.Expose("http://"+database.Addr().String()), "http://"))
			shop.Annotate("tenon.dev/egress", "host:"+port)
			connected := fmt.Sprintf("require('node:net').connect(%s, %q, () => { %s });", port, host, countingServer)
			shop.Deploy("count", asCommand(connected), idleAfter(1))
			shop.WaitForBody("/count", "call 1")
			shop.WaitForNoWorkloads()
			waitForLogs(p, shop, "count", "cannot sleep, and is stopped: it has a connection open", "the hook has run")
		})
	}
}

func TestStandaloneASleeperHasNoCPUNoBillAndNoPlace(t *testing.T) {
	p := suite.Dedicated(t)
	shop := sleepingTenant(p)
	shop.Annotate("tenon.dev/max-instances", "1")
	for _, name := range []string{"first", "second"} {
		shop.Deploy(name, asCommand("setInterval(console.log, 100, 'tick');"+countingServer), idleAfter(1))
		shop.WaitForBody("/"+name, "call 1")
		shop.WaitForAwake(0)
	}
	shop.WaitForSleepers(2)
	p.Admin().ExpectStatus("/metrics", http.StatusOK, fmt.Sprintf(`tenon_function_sleepers{function_name="first",function_namespace=%q} 1`, shop.Name))
	shop.CLI("check").OK("idle instances sleep: 2 now")
	p.Eventually("the sleepers to be seen as frozen, which spares a backup the wait for them", func() error {
		frozen := slices.DeleteFunc(p.Standalone().Processes(), func(each platform.Process) bool { return !cgroup.IsFrozen(each.PID) })
		if len(frozen) < 2 {
			return fmt.Errorf("these are: %v", frozen)
		}
		return nil
	})

	state := func() string {
		return fmt.Sprint(usageOf(t, shop, "--by", "tenant")[0].InstanceSeconds, cli(shop, "fn logs --name first --recordcount 10000").OK())
	}
	before := state()
	p.Consistently("sleepers to print nothing, and cost nothing", 2*time.Second, func() error {
		if now := state(); now != before {
			return fmt.Errorf("it was %s, and is %s", before, now)
		}
		return nil
	})
	shop.Expect("/first", "call 2")
}

func TestStandaloneAnInstanceThatMakesRoomSleeps(t *testing.T) {
	shop := sleepingTenant(suite.Shared(t))
	shop.Annotate("tenon.dev/max-instances", "1")
	for call := 1; call <= 2; call++ {
		for _, name := range []string{"first", "second"} {
			shop.Deploy(name, asCommand(countingServer))
			shop.WaitForRoute(name)
			shop.WaitForBody("/"+name, fmt.Sprint("call ", call))
		}
	}
	if starts := usageOf(t, shop, "--by", "tenant")[0].ColdStarts; starts != 2 {
		t.Errorf("there were %d cold starts", starts)
	}
}

func TestStandaloneWhatReplacesAnInstanceEndsASleeper(t *testing.T) {
	p := suite.Dedicated(t)
	shop := sleepingTenant(p)
	secret := func(value string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: platform.Named("till"), StringData: map[string]string{"key": value}}
	}
	hasSecret := platform.Function(func(f *v1.FunctionSpec) { f.Secrets = []v1.DataReference{{Name: "till"}} })
	shop.Apply(secret("first-value"))
	shop.Deploy("count", asCommand(countingServer), hasSecret, idleAfter(1))
	fallAsleep := func() {
		shop.WaitForBody("/count", "call 1")
		shop.WaitForSleepers(1)
	}
	for _, end := range []func(){
		func() { shop.Apply(secret("second-value")) },
		func() { shop.Deploy("count", asCommand(countingServer+"// new"), hasSecret, idleAfter(1)) },
		func() { p.Reload() },
		func() { shop.KillInstance(shop.Instances()[0]) },
		func() {
			p.Kill()
			shop.WaitForNoWorkloads()
			p.Start()
		},
	} {
		fallAsleep()
		end()
		shop.WaitForNoWorkloads()
		shop.WaitForSleepers(0)
	}
	waitForLogs(p, shop, "count", "the hook has run")

	fallAsleep()
	shop.DeleteNamespace()
	shop.WaitForNothingHeld()
	must(t, shop.HasInstances(0))
	if strings.Contains(p.Log(), "Cannot clean up") {
		t.Errorf("the server has logged:\n%s", p.Log())
	}
}

func TestStandaloneNoCallFailsWhileAnInstanceFallsAsleep(t *testing.T) {
	shop := sleepingTenant(suite.Shared(t))
	var callers sync.WaitGroup
	for i := range 4 {
		name := fmt.Sprint("count", i)
		shop.Deploy(name, asCommand(countingServer), idleAfter(0))
		shop.WaitForStatus("/"+name, http.StatusOK)
		callers.Go(func() {
			// An instance is found idle a second or two after its call. The pauses sweep across that moment.
			for step := range 4 {
				time.Sleep(time.Second + time.Duration(i+4*step)*10*time.Millisecond)
				if reply, err := shop.Try(platform.Request{Method: http.MethodPost, Path: "/" + name}); reply.Status != http.StatusOK {
					t.Errorf("%s got %v, error %v", name, reply, err)
				}
			}
		})
	}
	callers.Wait()
}

func TestStandaloneTheLongestIdleSleeperMakesRoom(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t, "--sleep-memory=220Mi")
	shop := sleepingTenant(p)
	// A file in the scratch space counts even if the machine has swap.
	large := asCommand("for (let i = 0; i < 90; i++) require('node:fs').appendFileSync('/tmp/large', 'x'.repeat(1 << 20));" + countingServer)
	for _, name := range []string{"first", "second"} {
		shop.Deploy(name, large, idleAfter(1))
		shop.WaitForBody("/"+name, "call 1")
		shop.WaitForAwake(0)
	}
	shop.WaitForLedger("one sleeper alone", func(l wire.Tenant) bool { return l.Holds["sleepers"] == 1 && l.Holds["processes"] == 1 })
	shop.Expect("/second", "call 2")
	shop.Expect("/first", "call 1")
}

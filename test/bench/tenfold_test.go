package bench_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// A job is timed at a usual size and at ten times that. The first is the floor of the second.
type job struct {
	name  string // with %d for the size
	usual int
	// most is how many times as long the larger may take: 2 if the work is the same, and 10 if that grows with the size.
	most    float64
	prepare preparation
}

func jobs() []job {
	return []job{
		{"`tenon fn list`, of %d functions", 100, 10, withFunctions(command("fn", "list"))},
		{"A page of functions among %d, by the API", 100, 2, withFunctions(read("/functions?limit=50"))},
		{"`tenon tenant status`, with %d functions", 100, 2, withFunctions(command("tenant", "status"))},
		{"The console's page of a tenant with %d functions", 100, 10, withFunctions(read("/overview"))},
		{"The console's page of a function among %d", 100, 2, withFunctions(read("/functions/hello/overview"))},
		{"`tenon tenant export`, of %d functions", 50, 10, withFunctions(writing("tenant", "export"))},
		{"A key of state among %d, by the API", 1000, 2, withKeys(read("/keyspaces/hello/keys/key-1"))},
		{"A page of keys among %d, by the API", 1000, 2, withKeys(read("/keyspaces/hello/keys"))},
		{"A value of %d KB written and read at `TENON_URL`, in Node", 10, 10, keepsAValue(platform.Node, nodeKeeper)},
		{"The same of %d KB, in Python", 10, 10, keepsAValue(platform.Python, pythonKeeper)},
		{"A message of %d KB, by the API", 10, 10, publishes},
		{"`tenon deploy` of an edit, among %d files of Node", 200, 10, deploysAnEdit("index.js", nodeEdit, byCommand)},
		{"The same among %d files, by the Python SDK", 200, 10, deploysAnEdit("index.js", nodeEdit, byPythonSDK)},
		{"The same among %d files, by the TypeScript SDK", 200, 10, withTypeScriptSDK(deploysAnEdit("index.js", nodeEdit, byTypeScriptSDK))},
		{"The same among %d files of Python", 200, 10, deploysAnEdit("main.py", "def main():\n    return 'EDIT'\n", byCommand)},
		{"The same among %d files of a site", 200, 10, deploysAnEdit("index.html", "EDIT", byCommand)},
		{"`tenon volume put`, of %d files", 200, 10, withVolume(command("volume", "put", "--name", "files", "--from", "DIR"))},
		{"`tenon volume get`, of %d files", 200, 10, withVolume(writing("volume", "get", "--name", "files"))},
	}
}

func TestStandaloneTenTimesTheSize(t *testing.T) {
	p := suite.Dedicated(t)
	for _, j := range jobs() {
		small, large := p.Onboard("small"), p.Onboard("large")
		runSmall, runLarge := j.prepare(t, p, small, j.usual), j.prepare(t, p, large, 10*j.usual)
		ours, theirs := series{format: "%.1f ms"}, series{format: fmt.Sprintf("with %d, %%.1f", j.usual)}
		for range 2**rounds + 1 {
			time.Sleep(apart / 2)
			theirs.addTime(timed(runSmall))
			time.Sleep(apart / 2)
			ours.addTime(timed(runLarge))
		}
		record(fmt.Sprintf(j.name, 10*j.usual), ours, theirs, target{most: j.most})
		small.Offboard()
		large.Offboard()
	}
}

type (
	action func(p *platform.Platform, n *platform.Tenant)
	// A preparation gives a tenant what a job needs, and returns the job.
	preparation func(t *testing.T, p *platform.Platform, n *platform.Tenant, size int) (run func())
)

// command runs the command line. DIR stands for the tenant's own directory.
func command(args ...string) action {
	return func(_ *platform.Platform, n *platform.Tenant) {
		n.CLI(strings.Split(strings.ReplaceAll(strings.Join(args, " "), "DIR", n.Name), " ")...).OK()
	}
}

// writing is command for one that writes to a new directory.
func writing(args ...string) action {
	return func(p *platform.Platform, n *platform.Tenant) {
		command(append(args, "-o", fmt.Sprint("out-", time.Now().UnixNano()))...)(p, n)
	}
}

func read(path string) action {
	return func(p *platform.Platform, n *platform.Tenant) {
		p.Admin().ExpectStatus("/api/tenants/"+n.Name+path, http.StatusOK)
	}
}

func send(p *platform.Platform, n *platform.Tenant, method, path, body string) error {
	reply, err := p.Admin().Try(platform.Request{Method: method, Path: "/api/tenants/" + n.Name + path, Body: body})
	if err == nil && reply.Status >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s got %v", method, path, reply)
	}
	return err
}

// addFunctions gives a tenant that has the Environment node that many functions, each with a package and a route.
func addFunctions(t *testing.T, p *platform.Platform, n *platform.Tenant, count int) {
	environment := v1.Reference{Namespace: n.Name, Name: "node"}
	createAll(t, p, count, func(i int) []client.Object {
		meta := metav1.ObjectMeta{Namespace: n.Name, Name: fmt.Sprint("other-", i)}
		code := v1.Archive{Type: v1.ArchiveLiteral, Literal: []byte(hello)}
		fn := &v1.Function{ObjectMeta: meta, Spec: v1.FunctionSpec{Environment: environment}}
		fn.Spec.Package.PackageRef.Reference = v1.Reference{Namespace: n.Name, Name: meta.Name}
		return []client.Object{
			&v1.Package{ObjectMeta: meta, Spec: v1.PackageSpec{Environment: environment, Deployment: code}},
			fn,
			&v1.HTTPTrigger{ObjectMeta: meta, Spec: platform.Route("/"+n.Name+"/"+meta.Name, meta.Name)},
		}
	})
	for i := range count { // Each gets a status, which is work that is not the job's.
		n.WaitForReady(&v1.Function{}, fmt.Sprint("other-", i))
		n.WaitForRoute(fmt.Sprint("other-", i))
	}
}

func withFunctions(do action) preparation {
	return func(t *testing.T, p *platform.Platform, n *platform.Tenant, size int) func() {
		n.Deploy("hello", platform.NoRoute)
		addFunctions(t, p, n, size)
		return func() { do(p, n) }
	}
}

func hasState(d *platform.Deployment) { d.Function.State = &v1.KeyedState{} }

func withKeys(do action) preparation {
	return func(t *testing.T, p *platform.Platform, n *platform.Tenant, size int) func() {
		n.Deploy("hello", platform.NoRoute, hasState)
		n.WaitForReady(&v1.Function{}, "hello")
		var writes errgroup.Group
		writes.SetLimit(32)
		for i := range size {
			writes.Go(func() error { return send(p, n, http.MethodPut, fmt.Sprint("/functions/hello/state/key-", i), "value") })
		}
		must(t, writes.Wait())
		return func() { do(p, n) }
	}
}

const (
	nodeKeeper = `const url = process.env.TENON_URL + '/v1/state/key', body = 'x'.repeat(SIZE);
module.exports = async () => {
	await fetch(url, {method: 'PUT', body}).then((reply) => reply.text());
	return await fetch(url).then((reply) => reply.text()) === body ? 'hello' : 'wrong';
};`
	pythonKeeper = `import os, urllib.request as http
url, body = os.environ['TENON_URL'] + '/v1/state/key', b'x' * SIZE
def main():
    http.urlopen(http.Request(url, body, method='PUT')).read()
    return 'hello' if http.urlopen(url).read() == body else 'wrong'
`
)

func keepsAValue(language platform.Language, code string) preparation {
	return func(_ *testing.T, _ *platform.Platform, n *platform.Tenant, size int) func() {
		n.Deploy("hello", platform.Code(language, strings.Replace(code, "SIZE", fmt.Sprint(size*1000), 1)), hasState, platform.At("/"+n.Name))
		n.WaitForBody("/"+n.Name, "hello")
		return func() { n.Expect("/"+n.Name, "hello") }
	}
}

func publishes(t *testing.T, p *platform.Platform, n *platform.Tenant, size int) func() {
	message := strings.Repeat("x", size*1000)
	return func() { must(t, send(p, n, http.MethodPost, "/topics/news", message)) }
}

// writeFiles fills the tenant's own directory with files of 2 KB.
func writeFiles(p *platform.Platform, n *platform.Tenant, count int) {
	files := map[string]string{}
	for i := range count {
		files[filepath.Join(n.Name, fmt.Sprint("part-", i/20), fmt.Sprint(i, ".txt"))] = strings.Repeat(fmt.Sprintf("%7d\n", i), 250)
	}
	p.WriteFiles(files)
}

const nodeEdit = "module.exports = async () => 'EDIT';"

func byCommand(_ *platform.Platform, n *platform.Tenant) { n.CLI("deploy", n.Name).OK() }

func byPythonSDK(p *platform.Platform, n *platform.Tenant) {
	const script = "import sys, tenon_sdk; tenon_sdk.Tenon().deploy(sys.argv[1], 'app', sys.argv[1])"
	deploy := p.Program("python3", "-B", "-c", script, n.Name)
	deploy.Env = append(deploy.Env, "PYTHONPATH="+filepath.Join(suite.Root, "sdk", "python"))
	runAsBackend(p, deploy)
}

func byTypeScriptSDK(p *platform.Platform, n *platform.Tenant) {
	const script = "import { Tenon } from '@tenon-faas/sdk'; await new Tenon().deploy(process.argv[1], 'app', process.argv[1]);"
	runAsBackend(p, p.Program("node", "--input-type=module", "--eval", script, n.Name))
}

func runAsBackend(p *platform.Platform, program *exec.Cmd) {
	at := p.Endpoints()
	program.Env = append(program.Env, "TENON_API_URL="+at.Admin, "TENON_KEY="+at.AdminToken)
	p.Run(program).OK()
}

func withTypeScriptSDK(prepare preparation) preparation {
	return func(t *testing.T, p *platform.Platform, n *platform.Tenant, size int) func() {
		dir := t.TempDir()
		p.Run(p.Program(filepath.Join(suite.Root, "build", "sdks"), "1.2.3", dir, os.Getenv("TENON_TEST_LIBRARIES"))).OK()
		tarball := filepath.Join(dir, "tenon-faas-sdk-1.2.3.tgz")
		p.Run(p.Program("npm", "install", "--offline", "--no-audit", "--no-save", "--prefix=.", tarball)).OK()
		return prepare(t, p, n, size)
	}
}

func deploysAnEdit(main, code string, by action) preparation {
	return func(_ *testing.T, p *platform.Platform, n *platform.Tenant, size int) func() {
		writeFiles(p, n, size)
		edits := 0
		deploy := func() {
			edits++
			p.WriteFiles(map[string]string{filepath.Join(n.Name, main): strings.Replace(code, "EDIT", fmt.Sprint("edit ", edits), 1)})
			by(p, n)
		}
		deploy()
		return deploy
	}
}

func withVolume(do action) preparation {
	return func(_ *testing.T, p *platform.Platform, n *platform.Tenant, size int) func() {
		writeFiles(p, n, size)
		n.CLI("volume", "put", "--name", "files", "--from", n.Name).OK()
		return func() { do(p, n) }
	}
}

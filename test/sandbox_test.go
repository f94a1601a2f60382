package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// A codeRunner runs code in a tenant, with a token.
type codeRunner struct {
	t      *testing.T
	api    platform.Caller
	tenant string
}

func codeRunnerOf(t *testing.T, p *platform.Platform, n *platform.Tenant, token string) codeRunner {
	return codeRunner{t, p.Admin().With(token), "/api/tenants/" + n.Name}
}

// send requires a status, and texts in the answer.
func (a codeRunner) send(method, path string, body any, status int, texts ...string) string {
	a.t.Helper()
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		must(a.t, err)
		text = string(encoded)
	}
	reply := a.api.Do(platform.Request{Method: method, Path: a.tenant + path, Body: text})
	for _, want := range append(texts, "") {
		if reply.Status != status || !strings.Contains(reply.Body, want) {
			a.t.Fatalf("%s %s: want %d with %q, got %d %.2000s", method, path, status, texts, reply.Status, reply.Body)
		}
	}
	return reply.Body
}

// run runs an execution at the tenant, or below it at a sandbox.
func (a codeRunner) run(below string, execution any) (result wire.ExecutionResult) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.send(http.MethodPost, below+"/exec", execution, http.StatusOK)), &result))
	return result
}

func (a codeRunner) prints(want, below string, execution any) {
	a.t.Helper()
	if got := a.run(below, execution); got.Stdout != want || got.ExitCode != 0 {
		a.t.Fatalf("%+v: want %q, got %+v", execution, want, got)
	}
}

// create returns the path of a new sandbox.
func (a codeRunner) create(request wire.SandboxRequest) string {
	a.t.Helper()
	var made wire.Sandbox
	must(a.t, json.Unmarshal([]byte(a.send(http.MethodPost, "/sandboxes", request, http.StatusCreated)), &made))
	return "/sandboxes/" + made.ID
}

func inShell(code string) wire.Execution  { return wire.Execution{Language: "shell", Code: code} }
func inPython(code string) wire.Execution { return wire.Execution{Language: "python", Code: code} }
func inNode(code string) wire.Execution   { return wire.Execution{Language: "node", Code: code} }

func TestStandaloneExecRunsCodeOnce(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	a := codeRunnerOf(t, p, shop, shop.Key("agent", v1.RoleExec))
	for _, e := range []wire.Execution{
		inPython("import os, sys, lib\nassert __name__ == '__main__' and not os.path.exists('/tmp/seen')\nopen('/tmp/seen', 'w')\n" +
			"print(lib.word, input(), os.environ['WHO'], end='')\nprint('é', file=sys.stderr)\nopen('output/a', 'w').write('text')\n" +
			"open(os.environ['OUTPUT_DIR'] + '/b', 'wb').write(b'\\xff')\nsys.exit(3)"),
		inNode(`import fs from 'node:fs'; await 1; fs.mkdirSync('/tmp/seen');
			process.stdout.write([require('./lib.js'), fs.readFileSync(0, 'utf8'), process.env.WHO].join(' ')); console.error('é');
			fs.writeFileSync('output/a', 'text'); fs.writeFileSync('output/b', Buffer.from([255])); setTimeout(() => process.exit(3), 10)`),
		inShell("mkdir /tmp/seen || exit\r\nprintf '%s' \"$(./lib.sh) $(cat) $WHO\"\r\necho é >&2; printf text >output/a; printf '\\377' >output/b; exit 3\r\n"),
	} {
		e.Files = map[string]string{"lib.py": "word = 'file'", "lib.js": "module.exports = 'file'", "lib.sh": "#!/bin/sh\necho file"}
		e.Stdin, e.Env = "input", map[string]string{"WHO": "a=b"}
		for range 3 { // the first has no spare, and none finds the files of the one before
			got := a.run("", e)
			const want = "3 file input a=b é\n map[a:text] map[b:[255]]"
			if fmt.Sprint(got.ExitCode, " ", got.Stdout, " ", got.Stderr, " ", got.Files, got.BinaryFiles) != want {
				t.Fatalf("%s: got %+v", e.Language, got)
			}
		}
	}
	a.prints("it's $HOME\n", "", wire.Execution{Command: []string{"echo", "it's $HOME"}})
	a.prints("true none\n", "", inNode("console.log(require.main === module, process.env.TENON_URL ?? 'none')"))
	if got := a.run("", inPython("1/0")); got.ExitCode != 1 || !strings.Contains(got.Stderr, "ZeroDivisionError") || strings.Contains(got.Stderr, "start.py") {
		t.Errorf("an exception gives %+v", got)
	}
	if got := a.run("", wire.Execution{Command: []string{"nope"}}); got.ExitCode != 127 || !strings.Contains(got.Stderr, "nope: not found") {
		t.Errorf("a missing program gives %+v", got)
	}
	if got := a.run("", inShell("ln -s /etc/passwd output/link; ln -s /etc output/dir; mkfifo output/pipe")); len(got.Files) > 0 || len(got.Notices) != 3 {
		t.Errorf("links in the output directory give %+v", got)
	}
	for body, text := range map[string]string{
		`{}`: "either code", `{"code": "1"}`: "which language", `{"code": "1", "language": "ruby"}`: "language",
		`{"command": ["ls"], "files": {"../a": ""}}`: "work directory", `{"command": ["ls"], "env": {"A=": ""}}`: "cannot be a variable",
		`{"command": ["ls"], "egress": ["10.0.0.0/8"]}`: "more than the tenant", `{"command": ["ls"], "egress": ["http://a.b"]}`: "is a URL",
	} {
		a.send(http.MethodPost, "/exec", body, http.StatusUnprocessableEntity, text)
	}

	repeat := platform.Request{
		Method: http.MethodPost, Path: a.tenant + "/exec", Header: http.Header{"Idempotency-Key": {"once"}}, Body: `{"command": ["date", "+%N"]}`,
	}
	if first, second := a.api.Do(repeat), a.api.Do(repeat); first.Status != http.StatusOK || first.Body != second.Body {
		t.Errorf("a request gives %v, and its repeat %v", first, second)
	}
	p.Admin().WaitForStatus(a.tenant+"/usage?by=function", http.StatusOK, wire.ExecName)
	shop.Offboard()
	shop.WaitForNothingHeld()
}

func TestStandaloneAnAbusiveCommandEndsAlone(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	shop.Annotate("tenon.dev/max-memory", "256Mi")
	shop.Annotate("tenon.dev/max-scratch", "32Mi")
	a := codeRunnerOf(t, p, shop, shop.Key("agent", v1.RoleExec))
	box := a.create(wire.SandboxRequest{})
	a.prints("", box, inShell("echo kept >note"))
	endless := inPython("print('begun')\nwhile True: pass")
	endless.TimeoutSeconds = 1
	for limit, e := range map[string]wire.Execution{
		"timeout":       endless,
		"max-processes": inPython("import os\nwhile True:\n    try: os.fork()\n    except OSError: pass"),
		"output":        inShell("yes"),
		"output-files":  inShell("head -c 9000000 /dev/zero >output/huge"),
		"max-scratch":   inShell("cat /dev/zero >output/huge"),
		"max-memory":    inPython("all = []\nwhile True: all.append(b'x' * 2**24)"),
	} {
		for _, below := range []string{"", box} {
			got := a.run(below, e)
			if got.Limit != limit || got.TimedOut != (limit == "timeout") || got.TimedOut && got.Stdout != "begun\n" || len(got.Stdout) > 1<<20 {
				t.Errorf("at %q, want the limit %s, got %q, %d, %.300q, %.300q, %q", below, limit, got.Limit, got.ExitCode, got.Stdout, got.Stderr, got.Notices)
			}
		}
		a.prints("kept\n", box, wire.Execution{Command: []string{"sh", "-c", "rm -f output/huge; cat note"}})
	}
	a.send(http.MethodDelete, box, nil, http.StatusNoContent)
	shop.WaitForLedger("to have no process", func(l wire.Tenant) bool { return l.Holds["processes"]+l.Holds["sandboxes"] == 0 })
}

func TestStandaloneASandboxKeepsItsFilesAndProcessesUntilItEnds(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t)
	p.NeedSleep()
	shop := p.Onboard("shop")
	shop.Annotate(v1.AnnotationMaxInstances, "2")
	a := codeRunnerOf(t, p, shop, shop.Key("agent", v1.RoleExec))
	box := a.create(wire.SandboxRequest{Env: map[string]string{"WHO": "all"}})
	a.send(http.MethodPut, box+"/file?path=in/a%20b", "\xff\x00", http.StatusNoContent)
	a.prints("all\n", box, inShell("python -m http.server -b 127.0.0.1 8000 >/dev/null & echo $WHO; until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done"))
	a.api.WaitForStatus(a.tenant+box, http.StatusOK, `"asleep"`)
	a.prints("b'\\xff\\x00'\n", box, inPython("import urllib.request as u\nprint(u.urlopen('http://127.0.0.1:8000/in/a%20b').read())"))
	a.send(http.MethodGet, box+"/file?path=in/a%20b", nil, http.StatusOK, "\xff\x00")
	a.send(http.MethodGet, box+"/files?path=in", nil, http.StatusOK, `{"name":"a b","type":"file","size":2}`)
	a.send(http.MethodPut, box+"/file?path=/etc/passwd", "", http.StatusUnprocessableEntity, "below /tmp")
	a.send(http.MethodDelete, box+"/file?path=in", nil, http.StatusNoContent)
	a.send(http.MethodGet, box+"/file?path=in/a%20b", nil, http.StatusNotFound)

	brief := a.create(wire.SandboxRequest{TimeoutSeconds: 2})
	a.send(http.MethodPost, "/sandboxes", "{}", http.StatusTooManyRequests, "max-instances")
	a.api.WaitForStatus(a.tenant+brief, http.StatusGone, "time limit of 2s")
	for range 3 { // each frees its place before it answers
		a.prints("", "", wire.Execution{Command: []string{"true"}})
	}

	for cause, end := range map[string]func(){
		"restarted": func() { p.Restart() },
		"disabled":  func() { shop.Offboard(); shop.WaitForNothingHeld(); shop.Onboard() },
		"paused":    func() { shop.CLI("tenant", "pause").OK(); shop.CLI("tenant", "resume").OK() },
	} {
		a.send(http.MethodDelete, box, nil, http.StatusNoContent)
		box = a.create(wire.SandboxRequest{})
		a.api.WaitForStatus(a.tenant+box, http.StatusOK, `"asleep"`)
		end()
		a.send(http.MethodPost, box+"/exec", inShell("true"), http.StatusGone, wire.CodeSandboxEnded, cause)
		shop.WaitForLedger("to have no process", func(l wire.Tenant) bool { return l.Holds["processes"]+l.Holds["sandboxes"] == 0 })
	}
}

func TestStandaloneAnExecKeyRunsCodeAndNothingElse(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t, "--mcp-listen=127.0.0.1:0")
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	shop.CLI("secret", "create", "--name", "db", "--from-literal", "PASSWORD=sesame").OK()
	shop.Deploy("app", platform.Code(platform.Node, platform.Zip(map[string]string{
		"index.js": "module.exports = () => 'sold';", "node_modules/dep/index.js": "module.exports = 'dep';",
	})), platform.Function(func(f *v1.FunctionSpec) { f.Secrets = []v1.DataReference{{Name: "db"}} }))
	shop.WaitForBody("/app", "sold")
	key := shop.Key("agent", v1.RoleExec)
	a, other := codeRunnerOf(t, p, shop, key), codeRunnerOf(t, p, shop, shop.Key("other", v1.RoleExec))
	deployer, viewer := codeRunnerOf(t, p, shop, shop.Key("ci", v1.RoleDeploy)), codeRunnerOf(t, p, shop, shop.Key("look", v1.RoleView))

	own := a.create(wire.SandboxRequest{})
	a.prints("403\n", own, inNode("console.log((await fetch('http://gateway.tenon.internal/functions/app')).status)"))
	rich := deployer.create(wire.SandboxRequest{Surroundings: wire.Surroundings{Function: "app", TenonURL: true}})
	deployer.prints("dep [] sold\n", rich, inNode(`import dep from 'dep'; import fs from 'node:fs';
		console.log(dep, fs.readdirSync('/secrets'), await (await fetch(process.env.TENON_URL + '/functions/app')).text())`))
	deployer.prints("", own, inShell("true"))
	other.send(http.MethodPost, own+"/exec", inShell("true"), http.StatusNotFound)
	other.send(http.MethodGet, "/sandboxes", nil, http.StatusOK, `"items":[]`)
	a.send(http.MethodGet, rich+"/files", nil, http.StatusNotFound)
	viewer.send(http.MethodGet, "/sandboxes", nil, http.StatusOK, `"key":"agent"`, `"key":"ci"`)
	viewer.send(http.MethodGet, own+"/file?path=a", nil, http.StatusForbidden)
	viewer.send(http.MethodPost, "/exec", inShell("true"), http.StatusForbidden)
	a.send(http.MethodPost, "/sandboxes", `{"function": "app"}`, http.StatusForbidden)
	a.send(http.MethodPost, "/sandboxes", `{"tenonUrl": true}`, http.StatusForbidden)
	for _, path := range []string{"", "/functions", "/secrets", "/functions/app/logs", "/functions/app/call/", "/credentials"} {
		a.send(http.MethodGet, path, nil, http.StatusForbidden)
	}
	a.send(http.MethodPost, "/functions/app/exec", `{"command": ["env"]}`, http.StatusForbidden)
	codeRunnerOf(t, p, rival, key).send(http.MethodPost, "/exec", inShell("true"), http.StatusForbidden)
	p.Kubectl("--kubeconfig", shop.Kubeconfig("kube", v1.RoleExec), "get", "functions", "-n", shop.Name).Fails("exec key")

	port, _ := echo(t, "127.0.0.1")
	shop.Put("", wire.TenantSettings{Egress: []string{fmt.Sprint("host:", port)}})
	connects := wire.OneOffExecution{Execution: inPython(fmt.Sprintf("import socket\nsocket.create_connection(('host.tenon.internal', %d))", port))}
	a.prints("", "", connects)
	connects.Egress = []string{"none"}
	if got := a.run("", connects); got.ExitCode != 1 || !strings.Contains(fmt.Sprint(got.Notices), "asked to reach only none") {
		t.Errorf("with no egress, got %+v", got)
	}

	ask := mcpClient(p, p.Endpoints().MCP)
	if list := ask(key).OK(); list != "" {
		t.Errorf("before the operator has turned it on, the tools are %s", list)
	}
	shop.Put("", wire.TenantSettings{ExecTool: new(true)})
	p.Eventually("the tool", func() error {
		if list := ask(key).OK(); !strings.HasPrefix(list, "run_code") {
			return fmt.Errorf("the tools are %q", list)
		}
		return nil
	})
	ask(key, "run_code", `{"language": "python", "code": "print(6 * 7)"}`).OK("ok:", `"stdout":"42\n"`)
	ask(key, "run_code", `{"language": "shell", "code": "exit 2"}`).OK("error:", `"exitCode":2`)
	ask(shop.Key("caller", v1.RoleCall), "run_code", `{"language": "shell", "code": "true"}`).Fails("run_code")

	shop.CLI("key", "revoke", "--name", "agent").OK()
	deployer.api.WaitForStatus(a.tenant+own, http.StatusGone, "key was revoked")

	p.Restart("--isolation=trusted")
	admin := codeRunnerOf(t, p, shop, p.Endpoints().AdminToken)
	admin.send(http.MethodPost, "/exec", inShell("true"), http.StatusConflict, wire.CodeNoWalls)
	admin.send(http.MethodPost, "/sandboxes", "{}", http.StatusConflict, wire.CodeNoWalls)
}

func TestStandaloneTenonExecPassesOnOutputAndExitCode(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	key := shop.Key("agent", v1.RoleExec)
	tenon := func(stdin string, args ...string) platform.Result {
		cmd := p.Command(args...)
		cmd.Env = append(cmd.Env, "TENON_API_URL="+p.Endpoints().Admin, "TENON_KEY="+key)
		cmd.Stdin = strings.NewReader(stdin)
		return p.Run(cmd)
	}
	p.WriteFiles(map[string]string{
		"sum.py":   "\ufeffimport sys\r\nprint(input(), open('data.csv').read())\r\nopen('output/sum.txt', 'w').write('3')\r\nsys.exit('bad')\r\n",
		"data.csv": "1,2",
	})
	if got := tenon("piped\n", "exec", "sum.py", "--file", "data.csv"); got.Code != 1 || got.Stdout != "piped 1,2\n" || !strings.HasPrefix(got.Stderr, "bad\n") {
		t.Fatalf("got %v", got)
	}
	if saved, err := os.ReadFile(filepath.Join(p.Dir(), "output", "sum.txt")); string(saved) != "3" {
		t.Errorf("the output file has %q: %v", saved, err)
	}
	// A character that comes in two writes stays whole.
	tenon("", "exec", "--language", "shell", "-c", `printf '\303'; sleep 0.05; printf '\251'`).OK("é")
	tenon("", "exec", "--timeout", time.Second.String(), "--", "sleep", "60").Fails("the limit timeout")
	tenon("", "exec", "data.csv").Fails("--language")

	id := strings.TrimSpace(tenon("", "sandbox", "create").OK())
	tenon("", "sandbox", "put", "--id", id, "--from", "data.csv").OK()
	tenon("", "exec", "--sandbox", id, "--", "mv", "data.csv", "moved").OK()
	tenon("", "sandbox", "get", "--id", id, "--from", "moved", "--to", "-").OK("1,2")
	tenon("", "sandbox", "list").OK(id, "agent")
	tenon("", "sandbox", "delete", "--id", id).OK()
	tenon("", "exec", "--sandbox", id, "--", "true").Fails("it was deleted")
}

func TestStandaloneAnExecMeetsTheOlderFeatures(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t)
	shop := p.Onboard("shop")
	p.WriteFiles(map[string]string{"hi.py": "def main():\n    return 'hello'\n"})
	shop.CLI("deploy", "hi.py").OK()
	shop.CLI("exec", "--function", "hi", "--language", "python", "-c", "import hi; print(hi.main())").OK("hello")
	if got := shop.CLI("exec", "--language", "shell", "-c", `printf "\377"`); !strings.Contains(got.Stderr, "not UTF-8") {
		t.Errorf("bytes were replaced without a notice: %v", got)
	}

	a := codeRunnerOf(t, p, shop, strings.TrimSpace(p.CLI("key", "create", "--name", "backend", "--role", "admin").Stdout))
	a.send(http.MethodPut, "/credentials/host.tenon.internal:8443/Authorization", `{"value": "k"}`, http.StatusUnprocessableEntity)
	a.send(http.MethodPut, "/credentials/api.example.com/Authorization", `{"value": "k"}`, http.StatusOK)
	shop.CLI("tenant", "export", "-o", "out").OK()
	p.Onboard("copy").CLI("tenant", "import", "out").OK("credentials left behind: api.example.com:443 (Authorization)")

	for name, leave := range map[string]func(){
		"a restart": func() { p.Restart() },
		"a leave":   func() { shop.Offboard(); shop.WaitForNothingHeld(); shop.Onboard() },
	} {
		cmd := p.Command("exec", "-n", shop.Name, "--language", "shell", "-c", "echo begun; sleep 1; echo ended")
		printed, err := cmd.StdoutPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		_, _ = io.ReadFull(printed, make([]byte, len("begun\n")))
		leave()
		rest, _ := io.ReadAll(printed)
		if err := cmd.Wait(); err != nil || string(rest) != "ended\n" {
			t.Errorf("through %s, the exec went on with %q: %v", name, rest, err)
		}
	}
}

package bench_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// timeExecution posts an execution to a route of the tenant's. It must print 1.
func timeExecution(
	t *testing.T, p *platform.Platform, n *platform.Tenant, path string, e wire.Execution,
) (time.Duration, map[string]string) {
	var result wire.ExecutionResult
	took := timed(func() { must(t, p.API().Call(t.Context(), http.MethodPost, n.Name, path, e, &result)) })
	if result.ExitCode != 0 || result.Stdout != "1\n" {
		t.Fatalf("it has ended as %.1000s", fmt.Sprintf("%+v", result))
	}
	return took, result.Files
}

// timeBare runs a command with no Tenon. It must print 1.
func timeBare(t *testing.T, command ...string) time.Duration {
	return timed(func() {
		if out, err := exec.Command(command[0], command[1:]...).Output(); err != nil || string(out) != "1\n" {
			t.Fatalf("%v printed %q, error %v", command, out, err)
		}
	})
}

func TestStandaloneExecOfOneLine(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t)
	n := p.Onboard("agent")
	for _, c := range []struct{ name, program, option, code string }{
		{"Python", pythonProgram(t), "-c", "print(1)"},
		{"Node", "node", "-e", "console.log(1)"},
	} {
		byAPI := func() time.Duration {
			took, _ := timeExecution(t, p, n, "/exec", wire.Execution{Language: strings.ToLower(c.name), Code: c.code})
			return took
		}
		byAPI() // after which the language has a pool
		pause()
		ours, theirs := series{format: "%.1f ms"}, series{format: "the interpreter bare, %.1f"}
		takeTurns(&ours, &theirs, byAPI, func() time.Duration { return timeBare(t, c.program, c.option, c.code) })
		record(fmt.Sprintf("`%s` by the API, %s", c.code, c.name), ours, theirs, target{most: 0.5})
	}
}

func TestStandaloneCommandInASleepingSandbox(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t)
	p.NeedSleep()
	n := p.Onboard("agent")
	var sandbox wire.Sandbox
	must(t, p.API().Call(t.Context(), http.MethodPost, n.Name, "/sandboxes", wire.SandboxRequest{}, &sandbox))
	path, command := "/sandboxes/"+sandbox.ID, []string{"sh", "-c", "echo 1"}
	ours, theirs := series{format: "%.1f ms"}, series{format: "2 × the command alone, and 5 ms, %.1f"}
	takeTurns(&ours, &theirs, func() time.Duration {
		p.Admin().WaitForStatus("/api/tenants/"+n.Name+path, http.StatusOK, `"asleep"`)
		time.Sleep(apart)
		took, _ := timeExecution(t, p, n, path+"/exec", wire.Execution{Command: command})
		return took
	}, func() time.Duration { return 2*timeBare(t, command...) + 5*time.Millisecond })
	record("A command in a sleeping sandbox", ours, theirs, target{most: 1})
}

func TestStandaloneExecWithFiles(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t)
	n := p.Onboard("agent")
	copying := func(kilobytes int) func() time.Duration {
		e := wire.Execution{Language: "shell", Code: `cp in/* "$OUTPUT_DIR" && echo 1`, Files: map[string]string{}}
		const files, line = 10, "some text\n"
		text := strings.Repeat(line, kilobytes*1000/files/len(line))
		for i := range files {
			e.Files[fmt.Sprint("in/", i)] = text
		}
		return func() time.Duration {
			took, out := timeExecution(t, p, n, "/exec", e)
			if len(out) != files || out["0"] != text {
				t.Fatalf("%d files have come back, the first with %d bytes", len(out), len(out["0"]))
			}
			return took
		}
	}
	copying(100)()
	pause()
	ours, theirs := series{format: "%.1f ms"}, series{format: "100 KB, %.1f"}
	takeTurns(&ours, &theirs, copying(1000), copying(100))
	record("An exec with 1 MB of files in and out", ours, theirs, target{most: 10})
}

// requester makes requests one after another, and answers with the mean time of one. Each reply must be the text in "want".
const requester = `module.exports = async ({request: {query}}) => {
	const once = async () => {
		const got = await (await fetch(query.url)).text();
		if (got !== query.want) throw new Error('got ' + got);
	};
	await once();
	const requests = 100, began = performance.now();
	for (let i = 0; i < requests; i++) await once();
	return {status: 200, body: (performance.now() - began) / requests + 'ms'};
};`

func TestStandaloneRequestWithACredential(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, fmt.Sprint(r.Header.Get("Authorization") == "Bearer key"))
	}))
	defer server.Close()
	port := strings.TrimPrefix(server.URL, "https://127.0.0.1:")
	keyed, plain := "keyed.example.com:"+port, "plain.example.com:"+port
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	// The server gets files of its own. The dots keep the function from finding the names in its copy, so it asks Tenon.
	p.WriteFiles(map[string]string{
		"hosts":       "127.0.0.1 localhost keyed.example.com. plain.example.com.\n",
		"resolv.conf": "nameserver 127.0.33.1\n", // so that no lookup can leave the machine
		"server.pem":  certificate,
	})
	const mount = `mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/resolv.conf" /etc/resolv.conf && exec "$@"`
	p.Standalone().Wrap = []string{"unshare", "--mount", "sh", "-c", mount, p.Dir()}
	p.Standalone().Env = []string{"SSL_CERT_FILE=" + filepath.Join(p.Dir(), "server.pem")}
	p.Restart()

	n := p.Onboard("agent")
	n.Annotate(v1.AnnotationEgress, strings.Join([]string{keyed, plain, "host:" + port}, ","))
	n.Put("/credentials/"+keyed+"/Authorization", wire.CredentialRequest{Value: "Bearer key"})
	// With no credential, the function meets the server's own certificate.
	trust := fmt.Sprintf(`const tls = require('node:tls'), {createSecureContext} = tls;
		tls.createSecureContext = (options) => { const c = createSecureContext(options); c.context.addCACert(%q); return c; };`, certificate)
	n.Deploy("requester", platform.Code(platform.Node, trust+requester))
	n.WaitForRoute("requester")
	requests := func(host string) func() time.Duration {
		return func() time.Duration {
			reply := n.ExpectStatus(fmt.Sprintf("/requester?url=https://%s/&want=%t", host, host == keyed), http.StatusOK)
			took, err := time.ParseDuration(reply.Body)
			must(t, err)
			return took
		}
	}
	for range 10 { // in which Node compiles its client
		requests(keyed)()
		requests(plain)()
	}
	ours, theirs := series{format: "%.2f ms"}, series{format: "with none, %.2f"}
	takeTurns(&ours, &theirs, requests(keyed), requests(plain))
	record("A function's HTTPS request with a credential, on a kept connection", ours, theirs, target{most: 1.5})
}

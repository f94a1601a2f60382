package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/program"
)

// serveJS defines serve, which answers every call at a port with a text.
const serveJS = `const serve = (text, ...at) => require('http').createServer((_, reply) => reply.end(text)).listen(...at);`

func (m *harness) commandLoad(command string, files ...string) (backend.Spec, backend.Load) {
	env := environment("node")
	load := m.loadOf(env, zipOf(files...), "")
	load.Function.Spec.Command = command
	return backend.Spec{Environment: env, Function: load.Function}, load
}

func (m *harness) tryLoad(ctx context.Context, spec backend.Spec, load backend.Load) (*function, error) {
	m.t.Helper()
	started, err := m.Start(m.t.Context(), m.tenant, spec)
	must(m.t, err)
	in := started.(*instance)
	return &function{in, m.t, in.client()}, in.Load(ctx, load)
}

func (m *harness) tryProgram(command, code string) (*function, error) {
	m.t.Helper()
	spec, load := m.commandLoad(command, "app.js", serveJS+code)
	return m.tryLoad(m.t.Context(), spec, load)
}

func (m *harness) program(code string) *function {
	m.t.Helper()
	f, err := m.tryProgram("node app.js", code)
	must(m.t, err)
	return f
}

func (m *harness) waitForOutput(text string) {
	m.t.Helper()
	eventually(m.t, "the output has "+text, func() bool { return strings.Contains(m.output.String(), text) })
}

func newWalledMachine(t *testing.T) *harness {
	t.Helper()
	m := newMachine(t, func(o *Options) { o.Walled, o.User = true, 65532 })
	if !m.walls.network {
		t.Skip("instances have no networks of their own on this machine:", m.noWalls)
	}
	return m
}

func TestAProgramWithItsOwnNetworkMayListenAnywhere(t *testing.T) {
	t.Parallel()
	m := newWalledMachine(t)
	for _, at := range []string{"process.env.PORT, process.env.HOST", "3000", "3000, '127.0.0.1'", "3000, 'localhost'"} {
		f := m.program(fmt.Sprintf("serve(%q, %s)", at, at))
		f.want("200 "+at, http.MethodGet, "/", "")
		if entered := f.listener.Load().namespace != nil; entered != (os.Geteuid() == 0) {
			t.Errorf("as user %d, entering its network gave %v", os.Geteuid(), entered)
		}
	}
	m.waitForOutput("calls go to port 3000")
}

func TestAServerWithoutRootReachesAProgramThroughItsStack(t *testing.T) {
	t.Parallel()
	f := newWalledMachine(t).program("serve('hello', process.env.PORT)")
	f.http.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return f.listener.Load().dialThroughStack(ctx, program.DefaultPort)
	}
	f.want("200 hello", http.MethodGet, "/", "")
}

func TestCallsMoveToThePortThatAProgramOpensLate(t *testing.T) {
	t.Parallel()
	m := newWalledMachine(t)
	f := m.program(`serve('metrics', 3000).once('request', () => serve('shop', process.env.PORT))`)
	f.want("200 metrics", http.MethodGet, "/", "")
	m.waitForOutput("listens on $PORT now")
	f.want("200 shop", http.MethodGet, "/", "")
}

func TestOnASharedNetworkNoCallReachesAnothersListener(t *testing.T) {
	t.Parallel()
	m := newMachine(t).needConfinement()
	first := m.program(`const server = require('http').createServer((request, reply) => {
		if (request.url === '/close') server.close();
		reply.end('first');
	}).listen(process.env.PORT, process.env.HOST);
	setInterval(() => {}, 1000)`)
	first.want("200 first", http.MethodGet, "/", "")

	_, err := m.tryProgram("node app.js", fmt.Sprintf("serve('second', %d, '127.0.0.1')", first.programPort))
	wantProblem(t, err, reasonExited, "each must listen on its own $PORT")

	first.want("200 first", http.MethodGet, "/close", "")
	another, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first.programPort))
	must(t, err)
	defer another.Close()
	if conn, err := m.Dial(t.Context(), first.Addr()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the first program's address gave %v, %v", conn, err)
	}
}

func TestAProgramThatDoesNotListenFailsWithItsCommandAndLastLines(t *testing.T) {
	t.Parallel()
	m := newMachine(t).needConfinement()
	_, err := m.tryProgram("node app.js", `console.log('no database at `+secret+`'); process.exit(3)`)
	wantProblem(t, err, reasonExited,
		"the command `node app.js` ended (exit status 3) before it listened on $PORT: no database at [secret]")

	_, err = m.tryProgram("nosuch --flag", "")
	wantProblem(t, err, reasonExited, "nosuch: not found")

	_, err = m.tryProgram("node app.js", `require('fs').writeFileSync('/tmp/ok', ''); require('fs').writeFileSync('db.sqlite', '')`)
	wantProblem(t, err, reasonExited, program.ReadOnlyNotice)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	spec, load := m.commandLoad("sleep 600", "app.js", "")
	_, err = m.tryLoad(ctx, spec, load)
	if !errors.Is(err, context.DeadlineExceeded) { // as it is if the time has passed before the command could start
		wantProblem(t, err, reasonLoadFailed, "the command `sleep 600` did not listen on $PORT in time")
	}
}

// The shell below npm ends at SIGTERM without passing it on, and npm then ends too.
func TestAProgramBelowALauncherFinishesItsWorkAfterSIGTERM(t *testing.T) {
	t.Parallel()
	m := newMachine(t).needConfinement()
	spec, load := m.commandLoad("npm start", "package.json", `{"scripts": {"start": "node app.js; echo never"}}`, "app.js", serveJS+`
		process.on('SIGTERM', () => setTimeout(() => { console.log('work saved'); process.exit() }, 200));
		serve('hello', process.env.PORT)`)
	f, err := m.tryLoad(t.Context(), spec, load)
	must(t, err)
	f.Shutdown(t.Context())
	must(t, f.Stop(t.Context()))
	if got := m.output.String(); !strings.Contains(got, "work saved") || strings.Contains(got, backend.CutNotice) {
		t.Errorf("the log has %q", got)
	}
}

func TestCommandsWithTheSameCodeUnpackItOnce(t *testing.T) {
	t.Parallel()
	m := newMachine(t).needConfinement()
	spec, load := m.commandLoad("node app.js",
		"app.js", serveJS+"serve('hello', process.env.PORT)", "large", strings.Repeat("x", leastKept))
	load.CodeID = "shop"
	first, err := m.tryLoad(t.Context(), spec, load)
	must(t, err)

	load.Code = func(ctx context.Context) (io.ReadCloser, error) { return nil, errors.New("the code is unpacked again") }
	second, err := m.tryLoad(t.Context(), spec, load)
	must(t, err)
	must(t, first.Stop(t.Context()))
	second.want("200 hello", http.MethodGet, "/", "")
	must(t, second.Stop(t.Context()))

	third, err := m.tryLoad(t.Context(), spec, load)
	must(t, err)
	path := third.shared.path
	must(t, m.Clear(t.Context(), m.tenant))
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the tenant has left, and its code gives %v", err)
	}
}

func TestAOneOffCommandHasTheFunctionsCodeAndGivesItsExitCode(t *testing.T) {
	t.Parallel()
	m := newMachine(t).needConfinement()
	spec, load := m.commandLoad("node app.js", "db/schema.sql", "the schema ")
	load.Function.Spec.WorkingDir = "db"
	spec.Variables = []backend.Variable{{Resolved: "buns"}}
	spec.Variables[0].Name = "MENU"
	code, err := m.Run(t.Context(), m.tenant, spec, load, `cat schema.sql /secrets/shop/till/key; echo " $MENU"; exit 7`)
	if got := m.output.String(); code != 7 || err != nil || got != "the schema "+secret+" buns\n" {
		t.Errorf("Run = %d, %v, and printed %q", code, err, got)
	}

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := m.Run(ctx, m.tenant, spec, load, "echo begun; sleep 600")
		ended <- err
	}()
	m.waitForOutput("begun")
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) || m.Holds(m.tenant.Name)["processes"] != 0 {
		t.Errorf("a cancelled Run gave %v, and left %v", err, m.Holds(m.tenant.Name))
	}

	load.Function.Spec.WorkingDir = "nosuch"
	_, err = m.Run(t.Context(), m.tenant, spec, load, "true")
	wantProblem(t, err, reasonLoadFailed, `no directory "nosuch"`)
}

func TestAProgramServesAndDrainsWhereNothingCanBeConfined(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.unconfined = errors.New("the test says so")
	f, err := m.tryProgram("echo first && node app.js", `
		process.on('SIGTERM', () => setTimeout(() => { console.log('work saved'); process.exit() }, 200));
		serve('hello', process.env.PORT, process.env.HOST)`)
	must(t, err)
	f.want("200 hello", http.MethodGet, "/", "")
	f.Shutdown(t.Context())
	must(t, f.Stop(t.Context()))
	if got := m.output.String(); !strings.Contains(got, "work saved") || strings.Contains(got, backend.CutNotice) {
		t.Errorf("the log has %q", got)
	}
}

func TestAModuleThatListensIsAProgram(t *testing.T) {
	t.Parallel()
	for name, machine := range map[string]func(*testing.T) *harness{
		"with a network of its own": newWalledMachine,
		"on a shared network":       func(t *testing.T) *harness { return newMachine(t) },
	} {
		t.Run(name, func(t *testing.T) {
			f := machine(t).deploy(environment("node"), serveJS+"serve('its own', 3000)", "")
			f.http.CloseIdleConnections()
			f.want("200 its own", http.MethodPost, "/specialize", "")
			if !f.IsProgram() {
				t.Error("the instance is no program")
			}
		})
	}
}

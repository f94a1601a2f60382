package workbench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/program"
)

// readAtStart matches the variables that come too late for an interpreter that has been started.
var readAtStart = regexp.MustCompile(`^((NODE|UV|LD|LC|MALLOC|OPENSSL)_\w*|PYTHON\w*|LANG|TZ|PATH|HOME)=`)

// A process is a command that has been started, with our ends of its pipes.
type process struct {
	cmd                   *exec.Cmd
	stdin, stdout, stderr *os.File
	// order is where a starter reads its script's path and its variables, each with a NUL after it.
	order *os.File
}

// starter returns the command of a language's interpreter, which waits for its order. It is nil for the shell.
func (s *Server) starter(language string) []string {
	switch language {
	case "python":
		return []string{"python3", s.own("start.py")}
	case "node":
		return []string{"node", s.own("start.cjs")}
	}
	return nil
}

// begin starts a command. done removes its script.
func (s *Server) begin(c Command, result *Result) (_ *process, done func(), err error) {
	done = func() {}
	more := append(s.dependencies(c.Code, c.CodeFile), c.Env...)
	env := slices.Concat(s.env, more)
	if c.Args != nil {
		p, err := s.startOrClear(c.Args, env, result)
		return p, done, err
	}

	// The script is beside the other files, so that it can import them.
	stem := filepath.Join(s.workDir(), fmt.Sprint(".exec-", s.scripts.Add(1)))
	script := stem + map[string]string{"python": ".py", "node": ".cjs", "shell": ".sh"}[c.Language]
	done = func() { _ = errors.Join(os.Remove(script), os.Remove(stem+".mjs")) } // start.cjs may have renamed it
	if err := writeFile(script, strings.NewReader(c.Script)); err != nil {
		return nil, done, err
	}
	starter := s.starter(c.Language)
	if starter == nil {
		p, err := s.startOrClear([]string{s.shell(), script}, env, result)
		return p, done, err
	}
	p := s.takeWarm(starter, more)
	if p == nil {
		if p, err = s.startOrClear(starter, env, result); err != nil {
			return nil, done, err
		}
	}
	// If the interpreter has ended, its exit code and its output say why.
	_, _ = io.WriteString(p.order, strings.Join(append([]string{script}, more...), "\x00")+"\x00")
	return p, done, nil
}

// shell returns Bash if there is one, since most scripts are written for that.
func (s *Server) shell() string {
	if _, found := program.LookPath("bash", s.workDir(), s.env); found {
		return "bash"
	}
	return "sh"
}

// dependencies returns the variables with which a command finds those of a function's code.
func (s *Server) dependencies(code, loneName string) []string {
	if code == "" {
		return nil
	}
	if info, err := os.Stat(code); err == nil && !info.IsDir() { // A lone file is stored without its name.
		_ = os.Mkdir(s.own("code"), 0o755) // an earlier command may have made both
		_ = os.Symlink(code, filepath.Join(s.own("code"), loneName))
		code = s.own("code")
	}
	// Node looks in the directories above a script. The work directory's own stays free for an install.
	_ = os.Symlink(filepath.Join(code, "node_modules"), filepath.Join(s.top, "node_modules")) // an earlier command may have made it
	search := strings.Join([]string{filepath.Join(code, "node_modules/.bin"), filepath.Join(code, "bin"), os.Getenv("PATH")}, ":")
	return []string{"CODE_DIR=" + code, "PYTHONPATH=" + code, "PATH=" + search}
}

// takeWarm returns the interpreter that waits, if it is the right one for a script with more variables.
func (s *Server) takeWarm(starter, more []string) *process {
	warm := s.warm.Load()
	if warm == nil || !slices.Equal(warm.cmd.Args, starter) || slices.ContainsFunc(more, readAtStart.MatchString) {
		return nil
	}
	return s.warm.Swap(nil)
}

// startOrClear is start for a sandbox in which earlier commands may have left no room for a process.
func (s *Server) startOrClear(args, env []string, result *Result) (*process, error) {
	p, err := s.start(args, env)
	// Only in a PID namespace of its own is the Server among the first processes, and do all others belong to the sandbox.
	if !errors.Is(err, syscall.EAGAIN) || os.Getppid() != 1 {
		return p, err
	}
	result.Notices = append(result.Notices, "the sandbox was at its limit of processes, so all that were running have been ended")
	s.warm.Store(nil)
	_ = syscall.Kill(-1, syscall.SIGKILL) // all but the first and this one
	for tries := 0; errors.Is(err, syscall.EAGAIN) && tries < 100; tries++ {
		time.Sleep(10 * time.Millisecond)
		p, err = s.start(args, env)
	}
	return p, err
}

// start starts a process in a group of its own.
func (s *Server) start(args, env []string) (*process, error) {
	_ = os.MkdirAll(s.outputDir(), 0o755) // an earlier command may have removed it; if it cannot be made, Start says so
	env = (&exec.Cmd{Env: env}).Environ() // which drops the earlier of two with one name
	path, found := program.LookPath(args[0], s.workDir(), env)
	if !found {
		return nil, fmt.Errorf("%.200s: not found, or not executable", args[0])
	}
	var ours, theirs [4]*os.File
	defer closeAll(theirs[:])
	for fd := range ours {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(ours[:])
			return nil, err
		}
		ours[fd], theirs[fd] = w, r
		if fd == 1 || fd == 2 {
			ours[fd], theirs[fd] = r, w
		}
	}
	cmd := &exec.Cmd{
		Path: path, Args: args, Dir: s.workDir(), Env: env, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
		Stdin: theirs[0], Stdout: theirs[1], Stderr: theirs[2], ExtraFiles: theirs[3:],
	}
	if err := cmd.Start(); err != nil {
		closeAll(ours[:])
		return nil, err
	}
	return &process{cmd: cmd, stdin: ours[0], stdout: ours[1], stderr: ours[2], order: ours[3]}, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // it may be nil
	}
}

// wait returns the exit code that a shell would report, once the command's own process has ended and all that it wrote has been sent.
func (p *process) wait(ctx context.Context, input []byte, send func(frame)) int {
	_ = p.order.Close()
	stop := context.AfterFunc(ctx, func() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) })
	defer stop()
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = p.stdin.Write(input) // the command need not read it
		_ = p.stdin.Close()
	})
	copying.Go(func() { passOn(p.stdout, func(data []byte) { send(frame{Stdout: data}) }) })
	copying.Go(func() { passOn(p.stderr, func(data []byte) { send(frame{Stderr: data}) }) })
	_ = p.cmd.Wait() // the state says how it has ended
	// A process in the background may keep the pipes open.
	for _, pipe := range []*os.File{p.stdin, p.stdout, p.stderr} {
		_ = pipe.SetDeadline(time.Now())
	}
	copying.Wait()
	if ctx.Err() != nil {
		p.killGroup()
	}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// killGroup returns once the command's processes are gone, so that the next command has their room.
func (p *process) killGroup() {
	for tries := 0; tries < 200 && syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) == nil; tries++ {
		time.Sleep(10 * time.Millisecond)
	}
}

// passOn sends what comes through a pipe until its end or its deadline, and then what is still in it.
func passOn(pipe *os.File, send func([]byte)) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := pipe.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			_ = pipe.Close()
			return
		}
		send(buffer[:n])
	}
	_ = pipe.SetDeadline(time.Time{})
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a pipe holds no more than the buffer does, and this read does not wait
			if n, _ := syscall.Read(int(fd), buffer); n > 0 {
				send(buffer[:n])
			}
		})
	}
	go func() { // it ends with the last process that has the pipe, which would otherwise die of writing to it
		_, _ = io.Copy(io.Discard, pipe)
		_ = pipe.Close()
	}()
}

package process

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/program"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
)

// A pendingJob can start only once the instance's code is there. A command's is one, and so is any that has a volume.
type pendingJob struct {
	job    job           // whole once launch is closed
	launch chan struct{} // closed to have the job run
}

// prepareCommand makes in an instance for that command line, with its environment's tools.
func (in *instance) prepareCommand(ctx context.Context, spec backend.Spec, line string) error {
	j, err := in.prepareJob(spec)
	if err != nil {
		return err
	}
	if err := os.Mkdir(in.own("userfunc"), 0o755); err != nil { // showCode shows what comes into it
		return err
	}
	if err := in.choosePort(); err != nil {
		return err
	}
	j.signalsAll = true
	in.command = line
	in.pending = &pendingJob{job: j, launch: make(chan struct{})}
	return in.offerTools(ctx, &in.pending.job, spec.Environment.Spec.Runtime.Image)
}

// offerTools puts the interpreter of an image's language on the job's PATH, with what is installed beside it.
func (in *instance) offerTools(ctx context.Context, j *job, image string) error {
	tools := in.backend.tools
	if custom := in.backend.customCommand(image); custom != nil {
		path, err := tools.lookPath(custom[0])
		if err != nil {
			return err
		}
		in.use(j, installedAt(path))
		return nil
	}
	language, _ := runtimes.ForImage(image, "env")
	if language != runtimes.Node && language != runtimes.Python {
		return nil
	}
	interpreter, err := tools.find(ctx, language)
	if err != nil {
		return err
	}
	in.use(j, interpreter)
	if language != runtimes.Python {
		return nil
	}
	// Procfiles say python, and many machines have only python3.
	if err := os.Mkdir(in.own("aliases"), 0o755); err != nil {
		return err
	}
	j.bins = append(j.bins, in.mount(in.own("aliases"), "/aliases", false))
	return os.Symlink(interpreter.program, in.own("aliases/python"))
}

// supervisePending is supervise for an instance whose process starts with its load, if one comes.
func (in *instance) supervisePending() {
	select {
	case <-in.pending.launch:
		in.supervise(in.pending.job)
	case <-in.ctx.Done():
		in.finish(nil)
	}
}

// loadCommand starts the command in its code, and returns once it listens.
func (in *instance) loadCommand(ctx context.Context, load backend.Load) error {
	if err := in.placeCommand(ctx, load); err != nil {
		return err
	}
	close(in.pending.launch)
	addr, err := program.Await(ctx, in.programPort, true, func() []program.Listener { return in.listeners(in.programPort) })
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return condition.Errorf(reasonLoadFailed, "%s%s", program.NeverListened(in.command), in.output.lastWords())
	case err != nil:
		return in.explain(ctx, "the command", err)
	}
	if err := in.serveAt(addr); err != nil {
		return err
	}
	if addr.Port() != in.programPort {
		in.explainOtherPort(addr.Port())
		in.listener.Load().followTo(in.programPort)
	}
	return nil
}

// placeCommand lays out the code and the files, and completes the command's job.
func (in *instance) placeCommand(ctx context.Context, load backend.Load) error {
	request, err := load.Request()
	if err != nil {
		return err
	}
	if err := in.place(ctx, load, request, load.Name()); err != nil {
		return err
	}
	code, seen, err := in.showCode(request.CodeName())
	if err != nil {
		return err
	}
	place := program.Place{
		Code: seen, WorkingDir: request.Settings.WorkingDir, Listen: netip.AddrPortFrom(in.programHost(), in.programPort),
	}
	if info, err := os.Stat(code); err == nil && !info.IsDir() {
		place.Code = filepath.Dir(seen) // the code is one executable
	}
	if info, err := os.Stat(filepath.Join(code, place.WorkingDir)); place.WorkingDir != "" && (err != nil || !info.IsDir()) {
		return condition.Errorf(reasonLoadFailed, "the code has no directory %q; correct the function's workingDir", place.WorkingDir)
	}
	if err := in.attachVolume(ctx, load, request.CodeName()); err != nil {
		return err
	}
	j := &in.pending.job
	for _, v := range load.Variables {
		j.env = append(j.env, v.Name+"="+v.Resolved)
	}
	j.dir = place.Dir()
	j.env = place.Environ(append([]string{in.searchPath(j.bins)}, j.env...))
	j.args = program.Args(in.command, j.env)
	return nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/wire"
)

// maxExecInput is the most that the API takes for a script, its input and its files.
const maxExecInput = 8 << 20

func (a *app) execCodeCommand() *cobra.Command {
	cmd := command("exec", "Run a script or a command once, or in a sandbox", `tenon exec report.py --file sales.csv
tenon exec --language node --code 'console.log(6 * 7)'
tenon exec --sandbox ID -- ls -l`)
	cmd.Use = "exec [SCRIPT | --code TEXT | -- COMMAND [ARGUMENT...]]"
	cmd.Long = `The output and the exit code are the script's. What is piped into tenon is its standard input.
Files that it writes to the directory output/ are saved in --output-dir.`
	surroundings := surroundingsFlags(cmd)
	option(cmd, "language", "", "python, node or shell (default: by the script's name)")
	option(cmd, "code|c", "", "the script's text, in place of a file")
	sandbox := option(cmd, "sandbox", "", "run it in this sandbox, and not in an instance of its own")
	files := option[[]string](cmd, "file|f", nil, "a file to put beside it, as FILE or NAME=FILE; repeatable")
	variables := option[[]string](cmd, "env|e", nil, "a variable, as NAME=VALUE; repeatable")
	timeout := option(cmd, "timeout|t", time.Minute, "after which it is ended, up to 1h")
	outputDir := option(cmd, "output-dir", "output", "where its output files are saved")
	choices(cmd, "language", "python", "node", "shell")
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if changed(cmd, "sandbox") && changed(cmd, "function", "egress", "tenon-url") {
			return errors.New("a sandbox keeps the --function, --egress and --tenon-url that it was made with; give them to `sandbox create`")
		}
		e, err := executionOf(cmd, args)
		if err != nil {
			return err
		}
		e.TimeoutSeconds = wholeSeconds(*timeout)
		if e.Env, err = assignments(*variables); err != nil {
			return err
		}
		if e.BinaryFiles, err = readExecFiles(*files); err != nil {
			return err
		}
		if e.Stdin, err = readPiped(cmd.InOrStdin()); err != nil {
			return err
		}
		if changed(cmd, "sandbox") {
			return a.execute(cmd.Context(), sandboxPath(*sandbox), e, *outputDir)
		}
		return a.execute(cmd.Context(), "", wire.OneOffExecution{Execution: e, Surroundings: surroundings()}, *outputDir)
	}
	return cmd
}

// executionOf returns the script or the command that the arguments name.
func executionOf(cmd *cobra.Command, args []string) (wire.Execution, error) {
	e := wire.Execution{Language: flagText(cmd, "language"), Code: flagText(cmd, "code")}
	switch {
	case e.Code != "" && len(args) == 0:
		return e, nil
	case e.Code == "" && len(args) > 0 && cmd.ArgsLenAtDash() == 0:
		e.Command = args
		return e, nil
	case e.Code != "" || len(args) != 1:
		return e, errors.New("give one script, or --code, or a command after --; for arguments: tenon exec --file a.py -- python a.py ARGUMENT")
	}
	if e.Language == "" {
		byExtension := map[string]string{".py": "python", ".js": "node", ".mjs": "node", ".cjs": "node", ".sh": "shell"}
		e.Language = byExtension[strings.ToLower(filepath.Ext(args[0]))]
	}
	f, err := os.Open(args[0])
	if err != nil {
		return e, fmt.Errorf("%w; a command goes after --", err)
	}
	defer f.Close()
	if e.Language == "" {
		return e, fmt.Errorf("the name %s does not tell its language; add --language python, node or shell", args[0])
	}
	e.Code, err = readExecText(f, args[0])
	if err == nil && e.Code == "" {
		err = fmt.Errorf("%s is empty", args[0])
	}
	return e, err
}

func readExecInput(in io.Reader, name string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(in, maxExecInput+1))
	if err == nil && len(content) > maxExecInput {
		err = fmt.Errorf("%s has over %d MiB; copy it into a sandbox with `tenon sandbox put`", name, maxExecInput>>20)
	}
	return content, err
}

func readExecText(in io.Reader, name string) (string, error) {
	content, err := readExecInput(asText(in), name)
	if err == nil && !utf8.Valid(content) {
		err = fmt.Errorf("%s is not text in UTF-8; save it so, or send it as it is with --file", name)
	}
	return string(content), err
}

// readPiped returns what comes from a pipe or a file. It does not wait for a terminal.
func readPiped(in io.Reader) (string, error) {
	if f, ok := in.(*os.File); ok {
		info, err := f.Stat()
		if err != nil || !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeNamedPipe {
			return "", nil //nolint:nilerr // there is no input
		}
	}
	return readExecText(in, "standard input")
}

func readExecFiles(given []string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, text := range given {
		name, file, named := strings.Cut(text, "=")
		if !named || exists(text) {
			name, file = filepath.Base(text), text
		}
		if _, twice := files[name]; twice {
			return nil, fmt.Errorf("two files would be %s; give one another name, as in --file NAME=%s", name, file)
		}
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		files[name], err = readExecInput(f, file)
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func assignments(given []string) (map[string]string, error) {
	values := map[string]string{}
	for _, text := range given {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return nil, fmt.Errorf("--env takes NAME=VALUE, not %q", text)
		}
		values[name] = value
	}
	return values, nil
}

// execute runs an execution at the tenant, or below it at a sandbox.
func (a *app) execute(ctx context.Context, below string, execution any, outputDir string) error {
	if err := a.connect(ctx); err != nil {
		return err
	}
	api, err := a.server.API(ctx, a.namespace)
	if err != nil {
		return err
	}
	result, err := api.Execute(ctx, a.namespace, below+"/exec/stream", execution, a.out, a.errOut)
	if err != nil {
		return err
	}
	for _, notice := range result.Notices {
		fmt.Fprintln(a.errOut, "tenon:", notice)
	}
	if result.Limit != "" {
		fmt.Fprintln(a.errOut, "tenon: it has met the limit", result.Limit)
	}
	if err := a.saveOutput(result, outputDir); err != nil {
		return err
	}
	if result.ExitCode == 0 && result.Limit == "" {
		return nil
	}
	return exitStatus(max(result.ExitCode, 1))
}

// saveOutput writes nothing outside dir, whatever the code has named its files.
func (a *app) saveOutput(result wire.ExecutionResult, dir string) error {
	files := map[string][]byte{}
	maps.Copy(files, result.BinaryFiles)
	for name, text := range result.Files {
		files[name] = []byte(text)
	}
	if len(files) == 0 {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, files[name], 0o644); err != nil {
			return err
		}
		fmt.Fprintln(a.errOut, "tenon: saved", filepath.Join(dir, name))
	}
	return nil
}

package sandbox

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/usage"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	defaultTimeout = time.Minute
	// maxWords bounds the arguments of a command, and its variables, well within what Linux allows.
	maxWords = 120 << 10
)

func timeoutOf(e wire.Execution) time.Duration {
	return cmp.Or(time.Duration(e.TimeoutSeconds)*time.Second, defaultTimeout)
}

// commandOf returns what the workbench is sent for an execution.
func commandOf(e wire.Execution) (c workbench.Command, err error) {
	switch words := strings.Join(e.Command, " "); {
	case (e.Code == "") == (len(e.Command) == 0):
		return c, wire.Invalid("code", `give either code with its language, or a command such as ["ls", "-l"]`)
	case e.Code != "" && e.Language == "":
		return c, wire.Invalid("language", "say which language the code is in: python, node or shell")
	case e.Code == "" && e.Command[0] == "":
		return c, wire.Invalid("command", "the command's first word is empty; name a program")
	case strings.ContainsRune(words, 0) || len(words) > maxWords:
		return c, wire.Invalid("command", "the command has a NUL, or over %d KiB; send that as a file, or as code", maxWords>>10)
	}
	c = workbench.Command{Language: e.Language, Script: e.Code, Stdin: []byte(e.Stdin)}
	if len(e.Command) > 0 {
		c.Args = e.Command
	}
	if e.Language == "shell" { // a shell would take the CR of a line's end for a part of its last word
		c.Script = strings.ReplaceAll(strings.TrimPrefix(c.Script, "\ufeff"), "\r\n", "\n")
	}
	if c.Env, err = variablesOf(e.Env); err != nil {
		return c, err
	}
	c.Files, err = filesOf(e)
	return c, err
}

func variablesOf(env map[string]string) (variables []string, _ error) {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(env)) {
		variable := name + "=" + env[name]
		size += len(variable)
		if name == "" || strings.Contains(name, "=") || strings.ContainsRune(variable, 0) {
			return nil, wire.Invalid("env", "%.70q cannot be a variable: its name is empty or has =, or it has a NUL", name)
		} else if size > maxWords {
			return nil, wire.Invalid("env", "the variables have over %d KiB; send that as a file", maxWords>>10)
		}
		variables = append(variables, variable)
	}
	return variables, nil
}

func filesOf(e wire.Execution) (map[string][]byte, error) {
	files := maps.Clone(e.BinaryFiles)
	if files == nil {
		files = map[string][]byte{}
	}
	for name, text := range e.Files {
		if _, twice := files[name]; twice {
			return nil, wire.Invalid("files", "%.200q is in binaryFiles too; give it once", name)
		}
		files[name] = []byte(text)
	}
	size := len(e.Code) + len(e.Stdin)
	for name, content := range files {
		size += len(content)
		if clean := path.Clean(name); clean == "." || clean == ".." || strings.HasPrefix(clean, "../") || path.IsAbs(clean) {
			return nil, wire.Invalid("files", "%.200q is not in the work directory; give a path such as data/input.csv", name)
		}
	}
	if size > workbench.MaxFileBytes {
		return nil, wire.Problemf(http.StatusRequestEntityTooLarge,
			"the code, stdin and files have over %d MiB together; write a larger file to a sandbox", workbench.MaxFileBytes>>20)
	}
	return files, nil
}

// checkSurroundings returns the rules that narrow the tenant's, or nil for none.
func checkSurroundings(c Caller, around wire.Surroundings) (*egress.Rules, error) {
	if c.Role == v1.RoleExec && (around.Function != "" || around.TenonURL) {
		return nil, wire.Problemf(http.StatusForbidden, "an exec key may ask for neither a function's code nor a TENON_URL; that takes a deploy key")
	}
	if around.Egress == nil {
		return nil, nil //nolint:nilnil // see above
	}
	rules, err := egress.Parse(strings.Join(around.Egress, ","))
	if err != nil {
		return nil, wire.Invalid("egress", "egress: %v", err)
	}
	allowed := c.Tenant.Info().Egress
	if rule := rules.Beyond(allowed); rule != "" {
		return nil, wire.Invalid("egress", "egress: %s is more than the tenant may reach, which is %s; its operator can allow more", rule, allowed)
	}
	return &rules, nil
}

// checkQuota counts a command as a call.
func checkQuota(meter *usage.Meter, t *tenant.Tenant) error {
	limit := int64(t.Info().MaxMonthlyCalls)
	if limit == 0 || meter.MonthCalls(t, time.Now()) < limit {
		return nil
	}
	t.Refused("max-monthly-calls")
	meter.Add(t, wire.ExecName, time.Now(), usage.Counts{Refused: 1})
	return wire.Problemf(http.StatusTooManyRequests,
		"a command counts as a call, and the tenant has had its %d of this month; its operator can raise max-monthly-calls", limit)
}

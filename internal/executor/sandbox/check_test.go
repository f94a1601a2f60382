package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/wire"
)

func TestAnExecutionThatCannotRunIsRefusedWithItsCause(t *testing.T) {
	ls := []string{"ls"}
	for want, e := range map[string]wire.Execution{
		"give either code":       {},
		"or a command such as":   {Code: "1", Language: "node", Command: ls},
		"which language":         {Code: "1"},
		"first word is empty":    {Command: []string{""}},
		"has a NUL, or over":     {Command: []string{"echo", "a\x00"}},
		`"A=B" cannot be`:        {Command: ls, Env: map[string]string{"A=B": "c"}},
		"variables have over":    {Command: ls, Env: map[string]string{"A": strings.Repeat("x", maxWords)}},
		`"a/../../b" is not in`:  {Command: ls, Files: map[string]string{"a/../../b": ""}},
		`"/etc/hosts" is not in`: {Command: ls, Files: map[string]string{"/etc/hosts": ""}},
		"in binaryFiles too":     {Command: ls, Files: map[string]string{"a": ""}, BinaryFiles: map[string][]byte{"a": nil}},
		"MiB together":           {Command: ls, Stdin: "x", BinaryFiles: map[string][]byte{"a": make([]byte, workbench.MaxFileBytes)}},
	} {
		if _, err := commandOf(e); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAShellScriptFromWindowsIsTheSameScript(t *testing.T) {
	c, err := commandOf(wire.Execution{Language: "shell", Code: "\ufeffcd a\r\nls\r\n"})
	if err != nil || c.Script != "cd a\nls\n" {
		t.Errorf("got %q, %v", c.Script, err)
	}
}

func TestAnExecKeyReachesOnlyWhatItHasMade(t *testing.T) {
	key := func(role v1.Role, name string, valid bool) wire.Identity {
		return wire.Identity{Role: role, Key: name, Valid: func() bool { return valid }}
	}
	agent := key(v1.RoleExec, "agent", true)
	for name, c := range map[string]struct {
		caller, owner wire.Identity
		want          bool
	}{
		"its own":                      {agent, agent, true},
		"another exec key's":           {agent, key(v1.RoleExec, "other", true), false},
		"a revoked key's of that name": {agent, key(v1.RoleExec, "agent", false), false},
		"a deploy key's of that name":  {agent, key(v1.RoleDeploy, "agent", true), false},
		"a deploy key, anyone's":       {key(v1.RoleDeploy, "ci", true), agent, true},
	} {
		if got := (Caller{Identity: c.caller}).reaches(c.owner); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestACommandIsToldTheLastNoticesSinceItBegan(t *testing.T) {
	n := &notices{last: []string{"old", "refused", "refused", "full"}, total: 30}
	for heard, want := range map[int][]string{30: {}, 27: {"refused", "full"}, 0: {"old", "refused", "full"}} {
		if got := n.since(heard); !slices.Equal(got, want) {
			t.Errorf("since %d: got %q, want %q", heard, got, want)
		}
	}
	fmt.Fprintln(n, "tenon: printed by the code itself")
	if n.count() != 30 {
		t.Error("a line of the code's own has become a notice")
	}
}

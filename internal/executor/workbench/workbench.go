// Package workbench is the program inside an exec or a sandbox, and the client that speaks to it.
//
// It runs commands, and reads and writes files, with no more rights than the code that it runs. So the code
// can end it or speak in its place, and the client trusts nothing that it says. Both backends run
// it, so it imports nothing of Kubernetes. server.go answers, process.go starts commands, and files.go has the files.
package workbench

import "errors"

// The places in a sandbox.
const (
	// WorkDir is where commands start, and what relative paths begin at.
	WorkDir = "/tmp/work"
	// OutputDir has the files that a command hands back.
	OutputDir = WorkDir + "/output"
)

// The bounds of one command.
const (
	MaxOutput    = 1 << 20 // of stdout and stderr together
	MaxFileBytes = 8 << 20 // of the files that it is given, and of those that it hands back
	MaxFiles     = 1000
	// MaxCommands is how many may run at once in a sandbox.
	MaxCommands = 8
)

// The limits at which a command is ended here.
const (
	LimitOutput = "output"
	LimitFiles  = "output-files"
)

// ErrBroken says that the workbench did not answer as it should. As a rule, it has ended.
var ErrBroken = errors.New("the sandbox has stopped answering")

// A Command is a script, or else a program with its arguments.
type Command struct {
	// ID is how the Client names it, to have it ended.
	ID string `json:"id"`

	Language string   `json:"language,omitempty"` // of the script
	Script   string   `json:"script,omitempty"`
	Args     []string `json:"args,omitempty"`

	Files map[string][]byte `json:"files,omitempty"` // are written first
	Stdin []byte            `json:"stdin,omitempty"`
	Env   []string          `json:"env,omitempty"` // each as NAME=VALUE; of two with one name, the later counts
	// Code, if set, is a directory with a function's code. The command finds its dependencies.
	Code string `json:"code,omitempty"`
	// CodeFile is the name that the code had, should it be a lone file.
	CodeFile string `json:"codeFile,omitempty"`
}

// A frame is one part of the answer to a Command. The last has Result.
type frame struct {
	Stdout []byte  `json:"stdout,omitempty"`
	Stderr []byte  `json:"stderr,omitempty"`
	Result *Result `json:"result,omitempty"`
}

// A Result is how a command has ended.
type Result struct {
	ExitCode int               `json:"exitCode"`
	Limit    string            `json:"limit,omitempty"`
	Files    map[string][]byte `json:"files,omitempty"` // by their paths in OutputDir
	Notices  []string          `json:"notices,omitempty"`
}

// Killed is the exit code that a shell reports for a command which was ended by force.
const Killed = 137

// An Entry is one of a directory's.
type Entry struct {
	Name string `json:"name"`
	Type string `json:"type"` // file, directory, link or other
	Size int64  `json:"size"`
}

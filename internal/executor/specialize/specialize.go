// Package specialize turns an empty runtime into one function, by Fission's
// protocol: it lays out the files, and then makes one call. It also lays out a
// build's source and collects its result.
//
// The process backend and the pod agent share it, so it imports nothing of Kubernetes.
package specialize

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/logtag"
	"github.com/tenon-faas/tenon/internal/base/zipfile"
)

const (
	maxMessage = 2048
	maxReply   = 1 << 20
)

// HeaderListens is in a runtime's reply to a load if the module has started a server of its own.
// It has that server's address, such as "0.0.0.0:3000" or "[::1]:8080". Calls then go there, and not to the runtime.
const HeaderListens = "Tenon-Listens"

// ErrRefused marks an error in which the runtime could not load the function.
var ErrRefused = errors.New("the function did not load")

// A Request is all of a load but the code.
type Request struct {
	// EnvVersion is the Environment's version, which selects the protocol.
	EnvVersion int `json:"envVersion"`
	// Entry is the Function's spec.package.functionName.
	Entry    string   `json:"entry,omitempty"`
	Settings Settings `json:"settings,omitzero"`
	// KeepArchive hands a zip to the runtime as it is.
	KeepArchive bool `json:"keepArchive,omitempty"`
	// Metadata is the Function's metadata object.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Files are by path from the runtime's root, below secrets/ or configs/.
	Files map[string][]byte `json:"files,omitempty"`
	// Variables are only for a runtime of which TakesVariables is true.
	Variables map[string]string `json:"variables,omitempty"`
	// State is zero for a function that has none.
	State Keyspace `json:"state,omitzero"`
	// FileTime is the modification time that each file of the code gets, unless it is zero.
	FileTime time.Time `json:"fileTime,omitzero"`
	// Limits bound the unpacked code.
	Limits zipfile.Limits `json:"limits,omitzero"`
}

// Settings are for Tenon's own runtimes. They go in a header, since another
// runtime may refuse a body with fields that it does not know.
type Settings struct {
	Style          string `json:"style,omitempty"`
	TimeoutSeconds int    `json:"timeoutSeconds"`
	MemoryMB       int64  `json:"memoryMB,omitempty"`
	// WorkingDir is where in the code to run, as a relative path.
	WorkingDir string `json:"workingDir,omitempty"`
	// OwnNetwork says that the instance shares its ports with no other, so a module may listen where it likes.
	// Without it, a runtime moves the module's listener to a free port of the loopback.
	OwnNetwork bool `json:"ownNetwork,omitempty"`
	// CodeCache says that what the runtime compiles during the load can be kept for later instances.
	CodeCache bool `json:"codeCache,omitempty"`
}

// IsUsers reports whether err is the fault of the user's archive or code, so
// that trying again will not help.
func IsUsers(err error) bool {
	return errors.Is(err, ErrRefused) || errors.Is(err, zipfile.ErrInvalid) || errors.Is(err, ErrNoArtifact)
}

// Call has the runtime at baseURL load the code that Place has laid out.
// codeDir is Dirs.Code as the runtime sees it: /userfunc, as a rule.
// It returns the reply's HeaderListens, which the user's code may have written.
func Call(ctx context.Context, client *http.Client, baseURL, codeDir string, r Request) (listens string, err error) {
	path, contentType := "/specialize", "text/plain"
	fields := map[string]any{}
	if r.EnvVersion > 1 {
		metadata := r.Metadata
		if len(metadata) == 0 {
			metadata = json.RawMessage("{}")
		}
		path, contentType = "/v2/specialize", "application/json"
		fields = map[string]any{
			"filepath": codeDir + "/" + r.CodeName(), "functionName": r.Entry, "url": "",
			"FunctionMetadata": metadata, "envVersion": r.EnvVersion,
		}
	}
	if len(r.Variables) > 0 {
		contentType = "application/json"
		fields["variables"] = r.Variables
	}
	var body []byte
	if len(fields) > 0 {
		if body, err = json.Marshal(fields); err != nil {
			return "", err
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	settings, _ := json.Marshal(r.Settings) // strings and numbers always encode
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Tenon-Settings", string(settings))
	// The runtime runs the user's code, and so may not send us elsewhere.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := direct.Do(req)
	if err != nil {
		return "", fmt.Errorf("call the runtime: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp.Header.Get(HeaderListens), nil
	}
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply)) // a part is better than nothing
	return "", fmt.Errorf("%w: %s", ErrRefused, cmp.Or(r.Excerpt(string(reply)), "the runtime answered "+resp.Status))
}

// TakesVariables asks an empty runtime whether it is one of Tenon's.
func TakesVariables(ctx context.Context, transport http.RoundTripper, baseURL string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+"/healthz", http.NoBody)
	if err != nil {
		return false
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.Header.Get("Tenon-Takes") == "variables"
}

// Excerpt makes what a runtime has said fit to show: the end of it, as valid
// text, without the values of the request's Secrets or any line of them.
func (r Request) Excerpt(text string) string {
	text = strings.TrimSpace(SecretsOf(r.Files).Mask(logtag.Strip(text)))
	if len(text) > maxMessage {
		text = "..." + text[len(text)-maxMessage:]
	}
	return strings.ToValidUTF8(text, "?")
}

// CodeName is the name of the file or directory that Place makes in Dirs.Code.
func (r Request) CodeName() string {
	if r.EnvVersion > 1 {
		return "deployarchive"
	}
	return "user"
}

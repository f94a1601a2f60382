package workbench

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// runAgainst runs a command in a workbench whose answers the sandbox's own code writes.
func runAgainst(t *testing.T, answer func(*json.Encoder)) (Result, string, error) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { answer(json.NewEncoder(w)) }))
	defer server.Close()
	var stdout bytes.Buffer
	result, err := Client{server.Client().Transport, server.URL}.Run(t.Context(), Command{}, &stdout, io.Discard)
	return result, stdout.String(), err
}

func TestAResultCannotNameAFileOutsideOrALimitOfTheServers(t *testing.T) {
	result, _, err := runAgainst(t, func(e *json.Encoder) {
		_ = e.Encode(frame{Result: &Result{
			Limit: "timeout", Files: map[string][]byte{"../.bashrc": nil, "/etc/hosts": nil, ".": nil, "a/b": nil},
			Notices: slices.Repeat([]string{strings.Repeat("x", 2*maxMessage)}, 2*maxNotices),
		}})
	})
	if err != nil {
		t.Fatal(err)
	}
	if names := slices.Collect(maps.Keys(result.Files)); !slices.Equal(names, []string{"a/b"}) || result.Limit != "" {
		t.Errorf("got the files %q and the limit %q", names, result.Limit)
	}
	if len(result.Notices) != maxNotices || len(result.Notices[0]) != maxMessage {
		t.Errorf("got %d notices of %d bytes", len(result.Notices), len(result.Notices[0]))
	}
}

func TestOutputEndsAtItsLimit(t *testing.T) {
	for size, limit := range map[int]string{MaxOutput: "", MaxOutput + 1: LimitOutput} {
		result, stdout, err := runAgainst(t, func(e *json.Encoder) {
			_ = e.Encode(frame{Stdout: make([]byte, size)})
			_ = e.Encode(frame{Result: &Result{}})
		})
		if err != nil || result.Limit != limit || len(stdout) != MaxOutput {
			t.Errorf("of %d bytes: got %d, the limit %q and %v", size, len(stdout), result.Limit, err)
		}
	}
}

func TestAnAnswerWithoutAResultIsNoSuccess(t *testing.T) {
	_, stdout, err := runAgainst(t, func(e *json.Encoder) { _ = e.Encode(frame{Stdout: []byte("half")}) })
	if !errors.Is(err, ErrBroken) || stdout != "half" {
		t.Errorf("got %q, %v", stdout, err)
	}
}

package workbench

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// maxAnswer allows for Base64, and for output that comes a byte at a time.
	maxAnswer  = 20*MaxOutput + 2*MaxFileBytes
	maxListing = 8 << 20
	maxMessage = 1000
	maxNotices = 20
	endTime    = 3 * time.Second
)

// A Client calls one workbench.
type Client struct {
	Transport http.RoundTripper
	URL       string
}

// A Refusal is a request that the sandbox cannot carry out, such as for a file that is not there.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Run runs a command to its end, or to that of ctx. One that prints more than MaxOutput is ended.
func (c Client) Run(ctx context.Context, command Command, stdout, stderr io.Writer) (Result, error) {
	command.ID = rand.Text()
	result, err := c.run(ctx, command, stdout, stderr)
	if ctx.Err() != nil || result.Limit == LimitOutput {
		c.awaitEnd(ctx, command.ID)
	}
	return result, err
}

// awaitEnd returns once a command that has been hung up on is gone, or the workbench has had its time for that.
func (c Client) awaitEnd(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTime)
	defer cancel()
	if resp, err := c.do(ctx, http.MethodPost, "/end/"+id, nil); err == nil {
		_ = resp.Body.Close()
	}
}

func (c Client) run(ctx context.Context, command Command, stdout, stderr io.Writer) (Result, error) {
	request, _ := json.Marshal(command) // strings and bytes always encode
	resp, err := c.do(ctx, http.MethodPost, "/run", bytes.NewReader(request))
	if err != nil {
		return Result{}, err
	}
	defer resp.Body.Close() // which ends the command
	frames := json.NewDecoder(io.LimitReader(resp.Body, maxAnswer))
	room := MaxOutput
	pass := func(to io.Writer, data []byte) {
		if len(data) > 0 && room > 0 {
			_, _ = to.Write(data[:min(len(data), room)]) // a writer that fails ends ctx
		}
		room -= len(data)
	}
	for room >= 0 {
		var f frame
		if err := frames.Decode(&f); err != nil {
			return Result{}, fmt.Errorf("%w: %w", ErrBroken, err)
		}
		pass(stdout, f.Stdout)
		pass(stderr, f.Stderr)
		if f.Result != nil {
			return f.Result.checked(), nil
		}
	}
	notice := fmt.Sprintf("it has printed more than %d MiB; write that much to a file in $OUTPUT_DIR", MaxOutput>>20)
	return Result{ExitCode: Killed, Limit: LimitOutput, Notices: []string{notice}}, nil
}

// checked returns the result without anything that only the sandbox's own code could have put there.
func (r Result) checked() Result {
	maps.DeleteFunc(r.Files, func(name string, _ []byte) bool { return !fs.ValidPath(name) || name == "." })
	if r.Limit != LimitFiles {
		r.Limit = ""
	}
	r.Notices = r.Notices[:min(len(r.Notices), maxNotices)]
	for i, notice := range r.Notices {
		r.Notices[i] = fmt.Sprintf("%.*s", maxMessage, notice)
	}
	return r
}

// ReadFile returns a file's content, for the caller to close.
func (c Client) ReadFile(ctx context.Context, path string) (io.ReadCloser, error) {
	resp, err := c.do(ctx, http.MethodGet, withPath("/file", path), nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// WriteFile makes or replaces a file, and the directories above it.
func (c Client) WriteFile(ctx context.Context, path string, content io.Reader) error {
	return c.change(ctx, http.MethodPut, path, content)
}

// Remove deletes a file, or a directory with all that is in it.
func (c Client) Remove(ctx context.Context, path string) error {
	return c.change(ctx, http.MethodDelete, path, nil)
}

func (c Client) change(ctx context.Context, method, path string, body io.Reader) error {
	resp, err := c.do(ctx, method, withPath("/file", path), body)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// List returns a directory's entries, in no order.
func (c Client) List(ctx context.Context, path string) (entries []Entry, _ error) {
	resp, err := c.do(ctx, http.MethodGet, withPath("/directory", path), nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxListing)).Decode(&entries); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return entries, nil
}

func withPath(route, path string) string { return route + "?path=" + url.QueryEscape(path) }

func (c Client) do(ctx context.Context, method, target string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL+target, body)
	if err != nil {
		return nil, err
	}
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxMessage)) // the status alone will do
	switch resp.StatusCode {
	case http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return nil, &Refusal{resp.StatusCode, strings.ToValidUTF8(strings.TrimSpace(string(text)), "?")}
	}
	return nil, fmt.Errorf("%w: it has answered %d", ErrBroken, resp.StatusCode)
}

package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// maxJSONText leaves room for the indentation of a value of 1 MiB, which is the most that the API takes.
const maxJSONText = 8 << 20

// jsonFlag adds a flag that takes JSON, @FILE or -. What it returns reads the value, which is nil if the flag was not given.
func jsonFlag(cmd *cobra.Command, name, usage string) func() (json.RawMessage, error) {
	given := option(cmd, name, "", usage+": JSON, @FILE, or - for standard input")
	return func() (json.RawMessage, error) {
		if !changed(cmd, name) {
			return nil, nil
		}
		value, err := readJSON(*given, cmd.InOrStdin())
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		return value, nil
	}
}

func readJSON(given string, stdin io.Reader) (json.RawMessage, error) {
	var in io.Reader = strings.NewReader(given)
	source := "the value"
	if name, isFile := strings.CutPrefix(given, "@"); isFile {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in, source = file, name
	} else if given == "-" {
		in, source = stdin, "standard input"
	}
	text, err := io.ReadAll(io.LimitReader(asText(in), maxJSONText+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxJSONText:
		return nil, fmt.Errorf("%s is over 1 MiB; store the data elsewhere, and send a link", source)
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s is empty; give JSON, or leave the flag out", source)
	case !utf8.Valid(text):
		return nil, fmt.Errorf("%s is not UTF-8; save it as that", source)
	}
	var value json.RawMessage
	err = json.Unmarshal(text, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf(`%s is not JSON, in line %d: %w; write it as in '{"key": "text"}', or name a file as @FILE`, source, line, err)
	}
	return value, err
}

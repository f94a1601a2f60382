package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 16 << 20

var surrogatePair = regexp.MustCompile(`\\\\|(?i:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})`)

// readText returns a file as UTF-8, which a byte-order mark may say it is not.
func readText(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: a spec file can have at most %d MiB; put code in files of its own, named by an ArchiveUploadSpec", name, maxFileSize>>20)
	}
	return text, nil
}

// joinSurrogates spells out the one escape of JSON that YAML lacks.
func joinSurrogates(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return surrogatePair.ReplaceAllFunc(text, func(escape []byte) []byte {
		var char string
		if bytes.HasPrefix(escape, []byte(`\\`)) || json.Unmarshal([]byte(`"`+string(escape)+`"`), &char) != nil {
			return escape
		}
		return []byte(char)
	})
}

// syntaxError words the YAML parser's error like our own.
func syntaxError(file string, err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(text, "UTF-8") || strings.Contains(text, "control characters") {
		return fmt.Errorf("%s: %s; save the file as UTF-8", file, text)
	}
	if strings.Contains(text, "cannot start any token") {
		text += "; indent with spaces, not tabs, and quote a value that begins with @ or %"
	}
	if rest, ok := strings.CutPrefix(text, "line "); ok {
		return fmt.Errorf("%s:%s", file, rest)
	}
	return fmt.Errorf("%s: %s", file, text)
}

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestJSONIsReadAsPeopleSaveIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "input.json")
	for _, saved := range []string{`"é"`, "\ufeff\"é\"\r\n", "\xff\xfe\"\x00\xe9\x00\"\x00", "\xfe\xff\x00\"\x00\xe9\x00\""} {
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, given := range []string{"@" + file, "-"} {
			if got, err := readJSON(given, strings.NewReader(saved)); err != nil || string(got) != `"é"` {
				t.Errorf("%q from %s: got %q and %v", saved, given, got, err)
			}
		}
	}
}

func TestBadJSONIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		" ": "is empty", "{\n a: 1}": "not JSON, in line 2", "1 2": "not JSON", "\"\xe9\"": "not UTF-8",
		"@no-such.json": "no-such.json", strings.Repeat("1", maxJSONText+1): "over 1 MiB",
	} {
		if _, err := readJSON(text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

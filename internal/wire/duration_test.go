package wire

import (
	"strings"
	"testing"
	"time"
)

func TestAWaitIsReadAsPeopleWriteIt(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0s": 0, "250ms": 250 * time.Millisecond, "1.5h": 90 * time.Minute, "1h30m": 90 * time.Minute, " 7d ": 7 * day,
		"2 weeks": 14 * day, "1 day, 2 hours": 26 * time.Hour, "1y": 365 * day, "366d": LongestWait,
	} {
		if got, err := ParseWait(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"": "no duration", "5": "no duration", "-1s": "no duration", "1M": "no duration", "soon": "no duration", "1s later": "no duration",
		"367d": "over a year", "1y 2d": "over a year", strings.Repeat("9", 400) + "s": "over a year",
	} {
		if _, err := ParseWait(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseWait(f *testing.F) {
	f.Add("1h30m")
	f.Add("2.5 weeks, 1ms")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ParseWait(text); err == nil && (got < 0 || got > LongestWait) {
			t.Errorf("%q: got %v", text, got)
		}
	})
}

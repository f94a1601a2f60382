package wire

import (
	"strings"
	"testing"
	"time"
)

func TestADelayIsATimeOrADuration(t *testing.T) {
	now := time.Date(2030, 5, 17, 9, 0, 0, 0, time.UTC)
	for text, want := range map[string]Delay{
		" 1h30m ":                   {For: 90 * time.Minute},
		"2 weeks":                   {For: 14 * 24 * time.Hour},
		"2030-05-17T12:00:00+02:00": {Until: now.Add(time.Hour)},
		"2030-05-17t08:00:00.000z":  {Until: now.Add(-time.Hour)},
	} {
		if got, err := ParseDelay(text, now); err != nil || got.For != want.For || !got.Until.Equal(want.Until) {
			t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "no duration", "60": "no duration", "-5m": "no time", "2030-05-17T12:00:00": "with its zone",
		"367d": "over a year", "2031-06-01T00:00:00Z": "over a year",
	} {
		if _, err := ParseDelay(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

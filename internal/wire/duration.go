package wire

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// LongestWait is how long a run may sleep, and a call be delayed.
const LongestWait = 366 * 24 * time.Hour

var durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([a-z]+),? *`)

// ParseWait reads a duration of up to a year, such as 90s, 1h30m, 7d or "2 weeks".
func ParseWait(text string) (time.Duration, error) {
	var total float64
	for rest := strings.TrimSpace(text); ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || unitOf(part[2]) == 0 {
			return 0, fmt.Errorf(`%.40q is no duration; write one such as "30s", "5m", "1h30m", "7d" or "2 weeks"`, text)
		}
		number, _ := strconv.ParseFloat(part[1], 64) // too many digits give infinity
		total += number * float64(unitOf(part[2]))
		if total > float64(LongestWait) {
			return 0, fmt.Errorf("%.40q is over a year, which is the longest wait", text)
		}
		if rest = rest[len(part[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
}

func unitOf(name string) time.Duration {
	const day = 24 * time.Hour
	switch name {
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "second", "seconds":
		return time.Second
	case "m", "min", "minute", "minutes":
		return time.Minute
	case "h", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	case "month", "months":
		return 30 * day
	case "y", "year", "years":
		return 365 * day
	}
	return 0
}

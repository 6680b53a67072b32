package diagnosis

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// maxQuoted bounds the characters of an error that a finding quotes.
const maxQuoted = 200

// firstLine returns the start of a message's first line, with the exception in place of the heading of a Python traceback.
func firstLine(message string) string {
	line, rest, _ := strings.Cut(strings.TrimSpace(message), "\n")
	if before, found := strings.CutSuffix(line, "Traceback (most recent call last):"); found {
		for after := range strings.SplitSeq(rest[max(0, strings.LastIndex(rest, `  File "`)):], "\n") {
			if after != "" && after[0] != ' ' {
				line = before + after
				break
			}
		}
	}
	if runes := []rune(line); len(runes) > maxQuoted {
		return string(runes[:maxQuoted]) + "…"
	}
	return line
}

func percent(share float64) string {
	if share < 0.005 {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", 100*min(share, 1))
}

// number writes a rate or a count, with commas between the thousands.
func number(n float64) string {
	if n < 10 {
		return strconv.FormatFloat(math.Round(n*10)/10, 'f', -1, 64)
	}
	return humanize.Commaf(math.Round(n))
}

func counted(n int, noun string) string { return english.Plural(n, noun, "") }

// rounded keeps two significant digits of a short duration, and the whole seconds of a long one.
func rounded(d time.Duration) time.Duration {
	for unit := time.Nanosecond; unit < time.Second; unit *= 10 {
		if d < 100*unit {
			return d.Round(unit)
		}
	}
	return d.Round(time.Second)
}

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/term"
)

// printable replaces control characters, so that users' text cannot send commands to the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// say prints a line. It ignores a failure to write, since there would be nowhere to report that.
func say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, printable(fmt.Sprintf(format, args...)))
}

// table prints rows in columns.
func table(w io.Writer, rows [][]any) {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	oneLine := strings.NewReplacer("\t", " ", "\n", " ")
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine.Replace(fmt.Sprint(cell))
		}
		say(tw, "%s", strings.Join(cells, "\t"))
	}
	_ = tw.Flush()
}

func printJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(controlEscaper{w})
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// jsonText returns a value from the API as JSON on one line.
func jsonText(v any) string {
	var text strings.Builder
	enc := json.NewEncoder(controlEscaper{&text})
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // it was decoded from JSON
	return strings.TrimSpace(text.String())
}

// controlEscaper is written whole JSON values, and escapes the control characters that JSON allows unescaped.
type controlEscaper struct{ io.Writer }

func (w controlEscaper) Write(p []byte) (int, error) {
	escaped := make([]byte, 0, len(p))
	for _, r := range string(p) {
		if r > '~' && unicode.IsControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	_, err := w.Writer.Write(escaped)
	return len(p), err
}

// grouped writes a number with commas between the thousands.
func grouped[N int | int64 | uint64](n N) string { return humanize.Comma(int64(n)) }

func counted[N int | uint64](n N, noun string) string { return english.Plural(int(n), noun, "") }

func sized(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// listed writes each key of a map and its value with a format, in the order of the keys.
func listed[V any](m map[string]V, format, separator string) string {
	return strings.Join(each(slices.Sorted(maps.Keys(m)), func(key string) string { return fmt.Sprintf(format, key, m[key]) }), separator)
}

func ago(t time.Time) string { return max(time.Since(t), 0).Round(time.Second).String() + " ago" }

// progress is a line on standard error that is rewritten on a terminal, and repeated now and then elsewhere.
type progress struct {
	shown time.Time
	line  string
}

func (p *progress) show(format string, args ...any) {
	line, terminal := fmt.Sprintf(format, args...), term.IsTerminal(int(os.Stderr.Fd()))
	switch since := time.Since(p.shown); {
	case line == p.line, since < 100*time.Millisecond, !terminal && since < 2*time.Second:
		return
	case terminal:
		width, _, _ := term.GetSize(int(os.Stderr.Fd()))
		fmt.Fprintf(os.Stderr, "\r\x1b[K%.*s", max(width-1, 40), printable(line))
	default:
		say(os.Stderr, "%s", line)
	}
	p.shown = time.Now()
	p.line = line
}

// clear removes the line from a terminal, before ordinary output.
func (p *progress) clear() {
	if p.line != "" && term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		p.line = ""
	}
}

func each[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

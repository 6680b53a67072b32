package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// printable keeps users' text from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// say prints a line. As everywhere in the commands, there is nobody to tell if that fails.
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

// controlEscaper takes whole JSON values, and escapes the control characters that JSON allows raw.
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

// grouped writes a number with its thousands set apart.
func grouped(n any) string { return message.NewPrinter(language.English).Sprint(n) }

func counted[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// sized writes a number of bytes for people.
func sized(bytes int64) string {
	switch n := float64(bytes); {
	case n >= 1<<30:
		return fmt.Sprintf("%.1f GiB", n/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", n/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1f KiB", n/(1<<10))
	}
	return fmt.Sprintf("%d B", bytes)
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
	p.shown, p.line = time.Now(), line
}

// clear makes way for ordinary output.
func (p *progress) clear() {
	if p.line != "" && term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		p.line = ""
	}
}

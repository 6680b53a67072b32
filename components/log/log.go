// Package log has a bolt that prints tuples.
package log

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// maxValue is how many bytes of a value are printed.
const maxValue = 16 << 10

// Bolt writes each tuple as one line of the task's log: standard error in a local run, and the worker's log on
// a cluster. Each field is named after the component that emitted it, as in lines.line="some text". The log
// escapes control characters.
type Bolt struct{}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Prints each tuple on one line: to the terminal under gale run, and to the worker's log on a cluster. Emits nothing."
}

// Declare implements topology.BoltType.
func (Bolt) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}

// OpenBolt implements topology.BoltType.
func (Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	log := task.Log()
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		attrs := make([]slog.Attr, 0, len(in.Fields())+1)
		if in.Stream() != topology.DefaultStream {
			attrs = append(attrs, slog.String("stream", in.Stream()))
		}
		for i, field := range in.Fields() {
			attrs = append(attrs, slog.String(in.Source()+"."+field, shorten(format(in.At(i)))))
		}
		log.LogAttrs(task.Context(), slog.LevelInfo, "tuple", attrs...)
		return nil
	}), nil
}

// format never fails: what JSON cannot hold, such as NaN, is printed as Go prints it.
func format(v topology.Value) string {
	text, err := jsonrow.AppendText(nil, v)
	if err != nil {
		return fmt.Sprint(v.Exact())
	}
	return string(text)
}

// shorten also replaces DEL, the one control character that slog prints as it is.
func shorten(text string) string {
	if len(text) > maxValue {
		text = fmt.Sprintf("%s... (%d bytes in all)", text[:maxValue], len(text))
	}
	return strings.ReplaceAll(text, "\x7f", `\x7f`)
}

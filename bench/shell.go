package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

//go:embed pystorm_bolt.py
var pystormBolt string

//go:embed gale_bolt.py
var galeBolt string

const shellTuples = 300_000

// shell times a pystorm bolt in an acked topology, in turn with the same bolt reading the same tuples from
// a file, and then with that bolt on the module gale. All times include the start of Python.
func (b *bench) shell(ctx context.Context) error {
	input := filepath.Join(b.Dir, "multilang-input")
	if err := writeMultilang(input, b.Dir, b.Lines); err != nil {
		return err
	}
	command := []string{b.python, "-c", pystormBolt}
	pystorm := side{"pystorm bolt in an acked topology, k tuples/s", "%.1f", func() (float64, error) { return fedByGale(ctx, command, b.Lines) }}
	err := b.compare(comparison{
		baseline:   side{"pystorm bolt fed from a file, k tuples/s", "%.1f", func() (float64, error) { return fedFromFile(ctx, command, input) }},
		subject:    pystorm,
		shareTitle: "  as a share of that", shareUnit: "%.0f%%", minShare: 80,
	})
	if err != nil {
		return err
	}
	own := []string{b.python, "-c", galeBolt}
	return b.compare(comparison{
		baseline:   pystorm,
		subject:    side{"the same bolt on the module gale, k tuples/s", "%.1f", func() (float64, error) { return fedByGale(ctx, own, b.Lines) }},
		shareTitle: "  against pystorm", shareUnit: "%.0f%%", minShare: 500,
	})
}

func writeMultilang(path, pidDir string, lines []string) error {
	messages := fmt.Appendf(nil, `{"pidDir":%q,"conf":{},"context":{"componentid":"words","source->stream->fields":{"lines":{"default":["line"]}}}}%s`,
		pidDir, multilang.End)
	for i := range shellTuples {
		values, err := multilang.AppendValue(nil, []any{lines[i%len(lines)]})
		if err != nil {
			return err
		}
		messages = multilang.AppendTuple(messages, int64(i+1), "lines", topology.DefaultStream, 1, values)
	}
	return os.WriteFile(path, messages, 0o600)
}

// fedFromFile returns thousands of tuples a second. What the bolt writes goes to the null device.
func fedFromFile(ctx context.Context, command []string, input string) (float64, error) {
	in, err := os.Open(input)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = in, &stderr
	start := time.Now()
	err = cmd.Run()
	// pystorm exits with 2 at the end of its input, and with 1 after an exception.
	if cmd.ProcessState.ExitCode() != 2 {
		return 0, errors.Join(fmt.Errorf("the bolt did not reach the end of its input: %s", &stderr), err)
	}
	return shellTuples / time.Since(start).Seconds() / 1e3, nil
}

func fedByGale(ctx context.Context, command, lines []string) (float64, error) {
	b := topology.New("shell")
	b.Spout("lines", func(topology.Task) (topology.Spout, error) {
		emitted := 0
		return topology.SpoutFunc(func(out topology.Output) error {
			if emitted == shellTuples {
				return topology.ErrEnd
			}
			out.Row().String(lines[emitted%len(lines)]).Emit()
			emitted++
			return nil
		}), nil
	}).Fields("line")
	b.UseBolt("words", shell.Bolt{Command: command, Fields: []string{"n"}}).Shuffle("lines")
	b.BoltFunc("sink", func(topology.Tuple, topology.Output) error { return nil }).Shuffle("words")
	t, err := b.Build()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*rig.Timeout)
	defer cancel()
	start := time.Now()
	result, err := local.Run(ctx, t, local.Options{Log: slog.New(slog.DiscardHandler)})
	if err == nil && (result.Counts["lines"].Acked != shellTuples || result.Counts["sink"].Executed != shellTuples) {
		err = fmt.Errorf("not every tuple went through once: %+v %q", result.Counts, result.Errors)
	}
	return shellTuples / time.Since(start).Seconds() / 1e3, err
}

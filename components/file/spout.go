// Package file has a spout that reads lines from files, and a bolt that writes tuples as JSON Lines.
// On several machines, both need a folder that all nodes share.
package file

import (
	"errors"
	"io"
	"maps"

	"github.com/galestream/gale/components/internal/pace"
	"github.com/galestream/gale/topology"
)

// Spout emits every line of some files, without its line ending, in the field line. It reads the files
// as they were when the run began, and ends with them. At most 256 tasks get work.
//
// Files are UTF-8, or UTF-16 with a byte order mark, and are gunzipped if their name ends in .gz.
type Spout struct {
	// Path names a file, or matches up to MaxFiles of them. Wildcards skip folders and, as in a shell,
	// files whose name starts with a dot.
	Path topology.Glob `json:"path"`
	// Rate limits the lines a second, over all tasks. With 0 there is no limit.
	Rate float64 `json:"rate,omitempty"`
}

// Declare implements topology.SpoutType.
func (s Spout) Declare([]topology.Source) (topology.Declaration, error) {
	if s.Path == "" {
		return topology.Declaration{}, &topology.SpecError{Path: "with.path", Message: "a file spout needs the path of a file, or a pattern such as books/*.txt"}
	}
	return topology.Fields("line"), pace.Check(s.Rate)
}

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	inputs, err := agreeOnInputs(task, string(s.Path))
	if err != nil {
		return nil, err
	}
	r := &reader{task: task, positions: map[string]string{}}
	var mine, total int64
	for i, split := range divide(inputs) {
		if err := split.resume(task); err != nil {
			return nil, err
		}
		total += split.bytesLeft()
		if i*task.Count()/splitCount == task.Index() && !split.done() {
			r.splits = append(r.splits, split)
			mine += split.bytesLeft()
		}
	}
	r.limiter = pace.New(task, s.Rate, mine, total)
	return r, nil
}

// reader reads one split at a time, so that few positions change between saves.
type reader struct {
	task    topology.Task
	limiter *pace.Limiter
	// splits are the task's unfinished ones. The first is being read.
	splits    []*split
	positions map[string]string
	lines     lineReader
	// line is read ahead of the limiter, so that the end of the input need not wait for it.
	line    []byte
	hasLine bool
}

func (r *reader) Next(out topology.Output) error {
	if !r.hasLine {
		if err := r.readLine(); err != nil || !r.hasLine {
			return err
		}
	}
	if r.limiter.Allow() {
		out.Row().Text(r.line).Emit()
		r.hasLine, r.splits[0].offset = false, r.lines.offset
	}
	return nil
}

// skipsPerCall keeps Next short while it finds its place in a file that cannot be entered midway.
const skipsPerCall = 1 << 14

func (r *reader) readLine() error {
	for skips := 0; len(r.splits) > 0; {
		s := r.splits[0]
		if !r.lines.isOpen() {
			if err := r.lines.open(s.pieces[s.piece], s.offset); err != nil {
				return topology.Fatal(err)
			}
		}
		line, err := r.lines.next()
		switch {
		case errors.Is(err, io.EOF):
			r.lines.close()
			if s.piece, s.offset = s.piece+1, 0; s.done() {
				r.positions[s.name] = s.position()
				r.splits = r.splits[1:]
			}
		case err != nil:
			return topology.Fatal(err)
		case r.lines.offset > s.offset:
			r.line, r.hasLine = line, true
			return nil
		case skips == skipsPerCall:
			r.task.Wake()
			return nil
		default:
			skips++
		}
	}
	return topology.ErrEnd
}

func (r *reader) Positions() map[string]string {
	if len(r.splits) > 0 && r.lines.isOpen() {
		r.positions[r.splits[0].name] = r.splits[0].position()
	}
	return maps.Clone(r.positions)
}

func (r *reader) Close() error {
	r.lines.close()
	return nil
}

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
	for i, split := range divide(inputID(string(s.Path)), inputs) {
		if err := split.resume(task); err != nil {
			return nil, err
		}
		total += split.bytesLeft()
		if i*task.Count()/splitCount == task.Index() && !split.done() {
			r.splits = append(r.splits, split)
			mine += split.bytesLeft()
		}
	}
	r.nameFiles()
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
	// reading is the file that Task.Reading was last told of. A task's part of a file is contiguous and is
	// read in order, so for event time it is one split.
	reading string
}

// nameFiles has the files that the task has yet to start hold event time back.
func (r *reader) nameFiles() {
	named := ""
	for _, s := range r.splits {
		for _, p := range s.pieces[s.piece:] {
			if p.Path != named {
				named = p.Path
				r.task.Reading(named)
			}
		}
	}
}

// turnTo says which file the next lines come from, or with "" that there are no more.
func (r *reader) turnTo(path string) {
	if path == r.reading {
		return
	}
	if r.reading != "" {
		r.task.Idle(r.reading)
	}
	if r.reading = path; path != "" {
		r.task.Reading(path)
	}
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
			r.turnTo(s.pieces[s.piece].Path)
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
	r.turnTo("")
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

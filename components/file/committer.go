package file

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/galestream/gale/topology"
)

const (
	// bufferSize is how much is gathered for one write to the journal.
	bufferSize = 256 << 10
	// tagLength is that of the suffix which tells one instance's files from another's: "_" and 40 random bits.
	tagLength = 9
)

// committer is the bolt in a topology that takes checkpoints. Lines go to a journal as they come, and
// each checkpoint holds a note of how far it may be shown.
//
// Its files are named after Task.Run, and it removes no journal of another run: the job whose savepoint
// this one began from may still be running.
type committer struct {
	task    topology.Task
	folder  *folder
	encoder *encoder
	tag     string

	buffer  []byte
	segment *segment
	// filled has the segments that have reached their size since the last note. They are synced and closed.
	filled []*segment
	// sweep has the next note list the journals of earlier instances, and ending makes it the segment's last.
	sweep, ending bool
	// broken is why a Prepare failed. A failed sync may have dropped lines, even if the next succeeds.
	broken error

	mu sync.Mutex
	// strays are the journals that restored batches had in a folder which the bolt has left.
	strays []output
}

func newCommitter(f *folder) *committer {
	return &committer{task: f.task, folder: f, encoder: newEncoder(), tag: "_" + strings.ToLower(rand.Text()[:tagLength-1]), sweep: true}
}

// Execute makes room before it takes the line, so that a tuple that fails leaves nothing behind.
func (c *committer) Execute(in topology.Tuple, _ topology.Output) error {
	line, err := c.encoder.line(in)
	if err != nil {
		return err
	}
	if c.folder.rolling.fit(c.size(), line) == 0 {
		if err := c.roll(); err != nil {
			return c.folder.explain(err)
		}
	}
	if len(c.buffer)+len(line) > bufferSize {
		if err := c.writeBuffer(); err != nil {
			return c.folder.explain(err)
		}
	}
	c.buffer = append(c.buffer, line...)
	return nil
}

// size is that of the file which the next line would go to.
func (c *committer) size() int64 {
	if c.segment == nil {
		return int64(len(c.buffer))
	}
	return c.segment.size + int64(len(c.buffer))
}

// roll leaves a failure to sync for Prepare to return, since it is no fault of one tuple's.
func (c *committer) roll() error {
	if err := c.writeBuffer(); err != nil {
		return err
	}
	s := c.segment
	c.broken = cmp.Or(c.broken, c.folder.explain(errors.Join(s.sync(), s.journal.Close())))
	c.segment, c.filled = nil, append(c.filled, s)
	return nil
}

func (c *committer) writeBuffer() (err error) {
	if len(c.buffer) == 0 {
		return nil
	}
	if c.segment == nil {
		c.segment, err = c.folder.newSegment(c.task.Run(), c.tag, stagedExt)
		if err != nil {
			return err
		}
	}
	if err := c.segment.write(c.buffer); err != nil {
		return err
	}
	c.buffer = c.buffer[:0]
	return nil
}

// Finish leaves the work to the checkpoint that follows it.
func (c *committer) Finish(topology.Output) error {
	c.sweep, c.ending = true, true
	return nil
}

func (c *committer) Prepare() ([]byte, error) {
	n := note{Version: noteVersion}
	if c.broken == nil {
		c.broken = c.folder.explain(errors.Join(c.noteLeftovers(&n), c.noteLines(&n)))
	}
	c.sweep, c.ending = false, false
	if c.broken != nil || n.Size == 0 && len(n.Filled)+len(n.Discard) == 0 {
		return nil, c.broken
	}
	return json.Marshal(n)
}

func (c *committer) noteLines(n *note) error {
	if err := c.writeBuffer(); err != nil {
		return err
	}
	for _, s := range c.filled {
		n.Version, n.Filled = filledVersion, append(n.Filled, filledFile{s.output, s.size})
	}
	c.filled = nil
	s := c.segment
	if s == nil {
		return nil
	}
	last := c.ending || c.folder.rolling.timeLeft(s, c.task.Now()) <= 0
	if s.size == s.noted && !last {
		return nil
	}
	if err := s.sync(); err != nil {
		return err
	}
	n.Output, n.Size, n.Last = s.output, s.size, last || c.folder.rolling.isFull(s)
	s.noted, s.copied = s.size, s.copied+s.size
	if !n.Last {
		return nil
	}
	c.segment = nil
	return s.journal.Close()
}

// noteLeftovers lists the journals that this task inherits. If it has been superseded they may be those of
// a newer instance, but then its note is never committed.
func (c *committer) noteLeftovers(n *note) error {
	c.mu.Lock()
	n.Discard, c.strays = c.strays, nil
	c.mu.Unlock()
	if !c.sweep {
		return nil
	}
	entries, err := os.ReadDir(c.folder.staging)
	for _, entry := range entries {
		name, staged := strings.CutSuffix(entry.Name(), stagedExt)
		heir, ours := c.folder.heir(name[:max(0, len(name)-tagLength)], c.task.Run())
		if staged && ours && heir == c.task.Index() && !strings.HasSuffix(name, c.tag) {
			n.Discard = append(n.Discard, output{c.folder.dir, name})
		}
	}
	return err
}

func (c *committer) Commit(_ context.Context, batch topology.Batch) error {
	if len(batch.Data) == 0 {
		return nil
	}
	n, err := parseNote(batch.Data)
	if err != nil {
		return err
	}
	for _, part := range n.parts() {
		err = c.publish(part, batch)
		if err != nil {
			break
		}
	}
	for _, o := range n.Discard {
		err = errors.Join(err, o.discard())
	}
	if err != nil && !topology.IsFatal(err) {
		return topology.Transient(fmt.Errorf("cannot publish committed lines: %w", err))
	}
	return err
}

func (c *committer) publish(n note, batch topology.Batch) error {
	if n.Output.Dir == c.folder.dir {
		return n.publish()
	}
	ours := batch.Run == c.task.Run()
	if _, err := os.Stat(n.Output.staging()); errors.Is(err, fs.ErrNotExist) {
		if ours && batch.Owed {
			return fmt.Errorf("they are in %s, which the bolt wrote to before, and which is away; if it is gone for good, give them up with --drop-state %s", n.Output.Dir, c.task.Component())
		}
		c.task.Log().Warn("the folder that the bolt wrote to before is gone, so its last lines are taken to have been published", "dir", n.Output.Dir)
		return nil
	}
	if err := n.publish(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ours && !n.Last && !slices.Contains(c.strays, n.Output) {
		c.strays = append(c.strays, n.Output)
	}
	return nil
}

// Close keeps a journal only if it has lines that may be committed, and are not visible.
func (c *committer) Close() (problem error) {
	segments := c.filled
	if c.segment != nil {
		c.segment.journal.Close()
		segments = append(segments, c.segment)
	}
	for _, s := range segments {
		shown, err := s.output.shown()
		if err == nil && shown >= s.noted {
			err = s.output.discard()
		}
		problem = cmp.Or(problem, err)
	}
	return c.folder.explain(problem)
}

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

// tagLength is that of the suffix which tells one instance's files from another's: "_" and 40 random bits.
const tagLength = 9

// committer is the publisher in a topology that takes checkpoints. Lines go to a journal as they come, and
// each checkpoint holds a note of how far it may be shown.
//
// Its files are named after Task.Run, and it removes no journal of another run: the job whose savepoint
// this one began from may still be running.
type committer struct {
	writer
	task topology.Task
	tag  string

	// filled has the segments that have reached their size since the last note. They are synced and closed.
	filled []*segment
	// sweep has the next note list the journals of earlier instances, and ending makes it the segment's last.
	sweep, ending bool
	// unsynced is why a filled segment could not be synced.
	unsynced error

	mu sync.Mutex
	// strays are the journals that restored batches had in a folder which the bolt has left.
	strays []output
}

func newCommitter(f *folder) *committer {
	c := &committer{task: f.task, tag: "_" + strings.ToLower(rand.Text()[:tagLength-1]), sweep: true}
	c.writer = writer{folder: f, publisher: c}
	return c
}

func (c *committer) newSegment() (*segment, error) {
	return c.folder.newSegment(c.task.Run(), c.tag, stagedExt)
}

func (c *committer) appendLines(lines []byte) error { return c.segment.write(lines) }

// endSegment leaves a failure to sync for Prepare to return, since it is no fault of one tuple's.
func (c *committer) endSegment() error {
	c.unsynced = cmp.Or(c.unsynced, errors.Join(c.segment.sync(), c.segment.journal.Close()))
	c.filled = append(c.filled, c.segment)
	c.segment = nil
	return nil
}

// Finish leaves the work to the checkpoint that follows it.
func (c *committer) Finish(topology.Output) error {
	c.sweep, c.ending = true, true
	return nil
}

func (c *committer) Prepare() ([]byte, error) {
	n := note{Version: noteVersion}
	if c.unsynced != nil {
		return nil, c.folder.explain(c.unsynced)
	}
	err := errors.Join(c.noteLeftovers(&n), c.noteLines(&n))
	c.sweep, c.ending = false, false
	if err != nil || n.Size == 0 && len(n.Filled)+len(n.Discard) == 0 {
		return nil, c.folder.explain(err)
	}
	return json.Marshal(n)
}

func (c *committer) noteLines(n *note) error {
	for _, s := range c.filled {
		n.Version, n.Filled = filledVersion, append(n.Filled, filledFile{s.output, s.size})
	}
	c.filled = nil
	s := c.segment
	if s == nil {
		return nil
	}
	last := c.ending || c.timeLeft() <= 0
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

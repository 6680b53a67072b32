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

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/topology"
)

// tagLength is the length of the suffix that tells one instance's files from another's: "_" and 40 random bits.
const tagLength = 9

// committer is the publisher in a topology that takes checkpoints. Lines go to a hidden journal as they come, and each
// checkpoint stores a committable, which says how much of the journal may become visible.
//
// Its files are named after Task.Run, and its checkpoints remove no journal of another run: the job whose savepoint
// this one began from may still be running.
type committer struct {
	writer
	task topology.Task
	tag  string

	// ledger is nil while every journal is prepared to its end.
	ledger *ledger
	// rolled has the segments that have reached their size since the last Prepare. They are synced and closed.
	rolled []*segment
	// listLeftovers makes the next Prepare list the journals of earlier instances, and ending makes it end the segment.
	listLeftovers, ending bool
	// syncErr is why a rolled segment could not be synced.
	syncErr error

	mu sync.Mutex
	// oldJournals are those of restored batches, in a folder that the bolt wrote to before an update.
	oldJournals []output
}

func newCommitter(f *folder) *committer {
	c := &committer{task: f.task, tag: "_" + strings.ToLower(rand.Text()[:tagLength-1]), listLeftovers: true}
	c.writer = writer{folder: f, publisher: c}
	return c
}

func (c *committer) newSegment() (*segment, error) {
	out, err := c.folder.nextOutput(c.task.Run(), c.tag)
	if err == nil && c.ledger == nil {
		c.ledger, err = createLedger(out)
	}
	if err != nil {
		return nil, err
	}
	// This syncs the folder, so no earlier ledger can come back after a power cut and seem to cover the journal.
	return c.folder.newSegment(out, stagedExt)
}

func (c *committer) appendLines(lines []byte) error { return c.segment.write(lines) }

// endSegment leaves a failure to sync for Prepare to return, since it is no fault of one tuple's.
func (c *committer) endSegment() error {
	c.syncErr = cmp.Or(c.syncErr, errors.Join(c.segment.sync(), c.segment.journal.Close()))
	c.rolled = append(c.rolled, c.segment)
	c.segment = nil
	return nil
}

// Finish only makes the next checkpoint end the file, since nothing may become visible before that is committed.
func (c *committer) Finish(topology.Output) error {
	c.listLeftovers, c.ending = true, true
	return nil
}

func (c *committer) Prepare() ([]byte, error) {
	n := committable{Version: firstVersion}
	if c.syncErr != nil {
		return nil, c.folder.outage(c.syncErr)
	}
	err := errors.Join(c.addLeftovers(&n), c.addLines(&n))
	c.listLeftovers, c.ending = false, false
	if err == nil {
		err = c.updateLedger(n)
	}
	if err != nil || n.Size == 0 && len(n.Rolled)+len(n.Discard) == 0 {
		return nil, c.folder.outage(err)
	}
	return json.Marshal(n)
}

// updateLedger must succeed before a checkpoint may have n.
func (c *committer) updateLedger(n committable) error {
	parts := n.parts()
	if len(parts) == 0 {
		return nil
	}
	last := parts[len(parts)-1]
	if err := c.ledger.record(preparedTo{last.Output.Name, last.Size}); err != nil || c.segment != nil {
		return err
	}
	done := c.ledger
	c.ledger = nil
	return done.remove()
}

func (c *committer) addLines(n *committable) error {
	for _, s := range c.rolled {
		n.Version = rolledVersion
		n.Rolled = append(n.Rolled, rolledFile{s.output, s.size})
	}
	c.rolled = nil
	s := c.segment
	if s == nil {
		return nil
	}
	last := c.ending || c.timeLeft() <= 0
	if s.size == s.prepared && !last {
		return nil
	}
	if err := s.sync(); err != nil {
		return err
	}
	n.Output = s.output
	n.Size = s.size
	n.Last = last || c.folder.rolling.isFull(s)
	s.prepared = s.size
	s.countCopy()
	if !n.Last {
		return nil
	}
	c.segment = nil
	return s.journal.Close()
}

// addLeftovers lists the journals that earlier instances left to this task, for Commit to remove. If this instance has
// itself been replaced, they may be a newer one's, but then its checkpoint is never committed.
func (c *committer) addLeftovers(n *committable) error {
	c.mu.Lock()
	n.Discard, c.oldJournals = c.oldJournals, nil
	c.mu.Unlock()
	if !c.listLeftovers {
		return nil
	}
	// A job from a savepoint has by now published what the original owed.
	c.folder.sweep()
	names, err := disk.Names(c.folder.staging)
	for _, name := range names {
		stem, ext := splitExt(name)
		owner, ours := c.folder.ownerOf(stem[:max(0, len(stem)-tagLength)], c.task.Run())
		if (ext == stagedExt || ext == ledgerExt || ext == closedLedgerExt) && ours && owner == c.task.Index() && !strings.HasSuffix(stem, c.tag) {
			n.Discard = append(n.Discard, output{c.folder.dir, stem})
		}
	}
	return err
}

func (c *committer) Commit(_ context.Context, batch topology.Batch) error {
	if len(batch.Data) == 0 {
		return nil
	}
	n, err := parseCommittable(batch.Data)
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
		err = errors.Join(err, o.discard(), o.removeLedger())
	}
	if err != nil && !topology.IsFatal(err) {
		return topology.Transient(fmt.Errorf("cannot publish committed lines: %w", err))
	}
	return err
}

func (c *committer) publish(n committable, batch topology.Batch) error {
	if n.Output.Dir == c.folder.dir {
		return n.publish(&c.folder.copier)
	}
	ours := batch.Run == c.task.Run()
	if _, err := disk.FreshStat(n.Output.staging()); errors.Is(err, fs.ErrNotExist) {
		if ours && batch.Owed {
			return fmt.Errorf("they are in %s, which the bolt wrote to before, and which is unavailable; if it is gone for good, discard them with --drop-state %s", n.Output.Dir, c.task.Component())
		}
		c.task.Log().Warn("the folder that the bolt wrote to before is gone, so its last lines are taken to have been published", "dir", n.Output.Dir)
		return nil
	}
	if err := n.publish(new(copier)); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ours && !n.Last && !slices.Contains(c.oldJournals, n.Output) {
		c.oldJournals = append(c.oldJournals, n.Output)
	}
	return nil
}

// Close keeps a journal only if it has lines that may be committed, and are not visible.
func (c *committer) Close() (firstErr error) {
	c.folder.copier.forget()
	segments := c.rolled
	if c.segment != nil {
		c.segment.journal.Close()
		segments = append(segments, c.segment)
	}
	kept := false
	for _, s := range segments {
		visible, err := s.output.visibleSize()
		if err == nil && visible >= s.prepared {
			err = s.output.discard()
		}
		kept = kept || err != nil || visible < s.prepared
		firstErr = cmp.Or(firstErr, err)
	}
	if c.ledger != nil {
		c.ledger.file.Close()
		if !kept {
			firstErr = ignoreMissing(os.Remove(c.ledger.file.Name()))
		}
	}
	return c.folder.outage(firstErr)
}

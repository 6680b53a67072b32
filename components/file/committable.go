package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/topology"
)

const (
	// A committable has rolledVersion if it lists rolled files, which a program that reads only firstVersion would
	// lose.
	firstVersion, rolledVersion = 1, 2

	// stagedExt marks a journal whose lines may become visible only as far as a committed checkpoint says. Recovery
	// leaves it alone.
	stagedExt = ".staged"
	// finalExt marks a journal that is committed to its end, and is about to become the visible file.
	finalExt = ".final"
)

var errAlreadyVisible = errors.New("the lines are visible already")

// committable is what a checkpoint stores of a task's output. It has all that is needed to publish that, so once the
// checkpoint is committed any task can do so, several can at once, and doing it again is harmless. It is a stored
// format.
type committable struct {
	Version int `json:"version"`
	// Rolled lists the files that reached their size before Output was started, oldest first.
	Rolled []rolledFile `json:"filled,omitempty"`
	// Output's journal has Size durable bytes to publish. If Size is 0, only Rolled and Discard matter.
	Output output `json:"output,omitzero"`
	Size   int64  `json:"size,omitempty"`
	// Last says that the journal is complete.
	Last bool `json:"last,omitempty"`
	// Discard lists the journals and ledgers of earlier instances. Their restored batches are published before the next checkpoint,
	// so nothing needs them by the time that this one is committed.
	Discard []output `json:"discard,omitempty"`
}

type rolledFile struct {
	Output output `json:"output"`
	Size   int64  `json:"size"`
}

// parts returns a committable for each file that has lines to publish, in order.
func (n committable) parts() (parts []committable) {
	for _, f := range n.Rolled {
		parts = append(parts, committable{Output: f.Output, Size: f.Size, Last: true})
	}
	if n.Size != 0 {
		parts = append(parts, n)
	}
	return parts
}

func parseCommittable(data []byte) (committable, error) {
	var n committable
	misnamed := func(o output) bool {
		_, _, stamped := cutStamp(o.Name)
		return !stamped || o.Dir == "" || o.Name != filepath.Base(o.Name)
	}
	switch err := json.Unmarshal(data, &n); {
	case err == nil && n.Version != firstVersion && n.Version != rolledVersion:
		return n, topology.Fatal(fmt.Errorf("the checkpoint's record of a file bolt's output has version %d, and this program reads up to %d", n.Version, rolledVersion))
	case err != nil || slices.ContainsFunc(n.parts(), func(p committable) bool { return p.Size <= 0 || misnamed(p.Output) }) || slices.ContainsFunc(n.Discard, misnamed):
		return n, topology.Fatal(fmt.Errorf("the checkpoint holds %.200q, which is not a record of a file bolt's output", data))
	}
	return n, nil
}

// publish returns nil once the lines are visible, and will still be after a crash.
func (n committable) publish(c *copier) error {
	o := n.Output
	journal, err := disk.Open(o.hidden(stagedExt))
	if errors.Is(err, fs.ErrNotExist) {
		return n.publishFinal()
	} else if err != nil {
		return err
	}
	defer journal.Close()
	info, err := journal.Stat()
	switch {
	case err != nil:
		return err
	case info.Size() < n.Size || n.Last && info.Size() > n.Size:
		return topology.Fatal(fmt.Errorf("%s has %d bytes, but %d were committed; something else has changed it", journal.Name(), info.Size(), n.Size))
	case n.Last:
		if err := ignoreMissing(os.Rename(journal.Name(), o.hidden(finalExt))); err != nil {
			return err
		}
		return n.publishFinal()
	}
	err = n.checkNotVisible()
	if err == nil {
		err = c.publish(o, excerpt{journal, 0, n.Size}, n.fence)
	}
	if errors.Is(err, errAlreadyVisible) {
		return syncPath(o.Dir)
	}
	return err
}

// fence is called just before a copy is renamed to the visible file. It keeps a task that has been replaced from
// putting a shorter file in place of a longer one. Each task removes every other's copy, and only then checks the
// visible file. So the other task has either renamed its copy by then, or never can. That task fails, and its retry
// finds the lines visible.
func (n committable) fence(ownCopy string) error {
	if err := n.Output.removeCopies(ownCopy); err != nil {
		return err
	}
	// publishFinal removes only the copies that were made while the journal had this name.
	if _, err := disk.FreshStat(n.Output.hidden(stagedExt)); err != nil {
		return err
	}
	return n.checkNotVisible()
}

func (n committable) checkNotVisible() error {
	visible, err := n.Output.visibleSize()
	if err == nil && visible >= n.Size {
		return errAlreadyVisible
	}
	return err
}

// publishFinal renames a complete journal to the visible file. If there is no journal at all, it has been published
// already, and a reader may have removed the file since.
func (n committable) publishFinal() error {
	o := n.Output
	if err := o.removeCopies(""); err != nil {
		return err
	}
	if err := ignoreMissing(os.Rename(o.hidden(finalExt), o.visible())); err != nil {
		return err
	}
	if err := o.checkJournalGone(); err != nil {
		return err
	}
	visible, err := o.visibleSize()
	switch {
	case err != nil:
		return err
	case visible > 0 && visible < n.Size:
		return topology.Fatal(fmt.Errorf("%s has %d of the %d bytes that were committed, and its journal in %s has been removed", o.visible(), visible, n.Size, stagingName))
	}
	return syncPath(o.Dir)
}

// checkJournalGone makes sure that a journal which seemed to be missing is gone, and that its folder was not just
// unavailable.
func (o output) checkJournalGone() error {
	names, err := disk.Names(o.staging())
	for _, name := range names {
		if name == o.Name+stagedExt || name == o.Name+finalExt {
			return fmt.Errorf("%s was unavailable for a moment", o.Dir)
		}
	}
	return err
}

// discard removes a journal whose committed lines are all visible.
func (o output) discard() error {
	// The task that published them may have crashed before it synced the folder.
	if err := syncPath(o.Dir); err != nil {
		return ignoreMissing(err)
	}
	return errors.Join(ignoreMissing(os.Remove(o.hidden(stagedExt))), ignoreMissing(o.removeCopies("")))
}

package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/galestream/gale/topology"
)

const (
	// A note has filledVersion if it lists filled files, which a program that reads only noteVersion would lose.
	noteVersion, filledVersion = 1, 2

	// stagedExt marks a journal whose lines may be shown only as far as a committed note says. Salvage
	// leaves it alone.
	stagedExt = ".staged"
	// finalExt marks one whose last note is committed, on its way into view.
	finalExt = ".final"
)

var errShown = errors.New("the lines are visible already")

// note is what a checkpoint holds of a task's output. It is all that is needed to publish it, so any
// number of tasks can carry it out, at any time after its commit, at once and again.
type note struct {
	Version int `json:"version"`
	// Filled lists the files that reached their size before Output was started, oldest first.
	Filled []filledFile `json:"filled,omitempty"`
	// Output's journal has Size durable bytes to show. With none, the note is only about the lists.
	Output output `json:"output,omitzero"`
	Size   int64  `json:"size,omitempty"`
	// Last says that the journal has no more, and never will.
	Last bool `json:"last,omitempty"`
	// Discard lists the journals of earlier instances. The batches restored from those are published before
	// the next checkpoint, so by the time that this note is committed nothing needs them.
	Discard []output `json:"discard,omitempty"`
}

type filledFile struct {
	Output output `json:"output"`
	Size   int64  `json:"size"`
}

// parts returns a note for each file that has lines to show, in order.
func (n note) parts() (parts []note) {
	for _, f := range n.Filled {
		parts = append(parts, note{Output: f.Output, Size: f.Size, Last: true})
	}
	if n.Size != 0 {
		parts = append(parts, n)
	}
	return parts
}

func parseNote(data []byte) (note, error) {
	var n note
	misnamed := func(o output) bool {
		_, _, stamped := cutStamp(o.Name)
		return !stamped || o.Dir == "" || o.Name != filepath.Base(o.Name)
	}
	switch err := json.Unmarshal(data, &n); {
	case err == nil && n.Version != noteVersion && n.Version != filledVersion:
		return n, topology.Fatal(fmt.Errorf("the checkpoint's note of a file bolt's output has version %d, and this program reads up to %d", n.Version, filledVersion))
	case err != nil || slices.ContainsFunc(n.parts(), func(p note) bool { return p.Size <= 0 || misnamed(p.Output) }) || slices.ContainsFunc(n.Discard, misnamed):
		return n, topology.Fatal(fmt.Errorf("the checkpoint holds %.200q, which is not a note of a file bolt's output", data))
	}
	return n, nil
}

// publish returns nil once the note's lines are visible, durably.
func (n note) publish() error {
	o := n.Output
	journal, err := os.Open(o.hidden(stagedExt))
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
	err = n.checkHidden()
	if err == nil {
		err = o.publish(io.NewSectionReader(journal, 0, n.Size), n.approve)
	}
	if errors.Is(err, errShown) {
		return syncPath(o.Dir)
	}
	return err
}

// approve keeps a superseded task from replacing the visible file with a shorter one. Of two tasks that have
// copies, the one that made its copy later removes the other's before it looks at the visible file. So the
// other has renamed its copy by then, or never will. The loser fails, and finds out more when it is retried.
func (n note) approve(ownCopy string) error {
	if err := n.Output.removeCopies(ownCopy); err != nil {
		return err
	}
	// publishFinal removes only the copies that were made while the journal had this name.
	if _, err := os.Stat(n.Output.hidden(stagedExt)); err != nil {
		return err
	}
	return n.checkHidden()
}

func (n note) checkHidden() error {
	shown, err := n.Output.shown()
	if err == nil && shown >= n.Size {
		return errShown
	}
	return err
}

// publishFinal shows a journal whose last note is committed. If there is no journal at all it has been
// published, and a reader may have taken the file away since.
func (n note) publishFinal() error {
	o := n.Output
	if err := o.removeCopies(""); err != nil {
		return err
	}
	if err := ignoreMissing(os.Rename(o.hidden(finalExt), o.visible())); err != nil {
		return err
	}
	if err := o.checkSpent(); err != nil {
		return err
	}
	shown, err := o.shown()
	switch {
	case err != nil:
		return err
	case shown > 0 && shown < n.Size:
		return topology.Fatal(fmt.Errorf("%s has %d of the %d bytes that were committed, and its journal in %s has been removed", o.visible(), shown, n.Size, stagingName))
	}
	return syncPath(o.Dir)
}

// checkSpent makes sure that a journal which seemed to be gone was not merely away, with its folder.
func (o output) checkSpent() error {
	entries, err := os.ReadDir(o.staging())
	for _, entry := range entries {
		if name := entry.Name(); name == o.Name+stagedExt || name == o.Name+finalExt {
			return fmt.Errorf("%s was away for a moment", o.Dir)
		}
	}
	return err
}

// discard removes a journal whose committed lines are all visible.
func (o output) discard() error {
	// The task that showed them may not have lived to make that durable.
	if err := syncPath(o.Dir); err != nil {
		return ignoreMissing(err)
	}
	return errors.Join(ignoreMissing(os.Remove(o.hidden(stagedExt))), ignoreMissing(o.removeCopies("")))
}

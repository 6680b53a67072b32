package file

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/internal/retry"
)

const (
	// abandonedAfter is how long another run's journal must have been idle before it is recovered. If its writer is
	// alive after all, it has long since published every line, and just starts a new file.
	abandonedAfter = 10 * publishEvery
	// copyAbandonedAfter is the same for a hidden copy. If its task is alive, it makes another.
	copyAbandonedAfter = time.Minute
)

// sweep clears away what other runs have left in the folder, and loses nothing that any of them may owe. Only the
// first task does it. What cannot be cleared harms no one, so errors are only logged. It returns the journals of runs
// without checkpoints that were written too recently to be recovered.
func (f *folder) sweep() (recent []string) {
	if f.task.Index() > 0 {
		return nil
	}
	names, err := disk.Names(f.staging)
	for _, name := range names {
		stem, ext := splitExt(name)
		_, _, stamped := cutStamp(name)
		_, inherited := f.ownerOf(stem, f.marker.run)
		var failure error
		switch o := (output{f.dir, stem}); {
		case f.marker.supersedes(parseMarker(name)), isCopy(name) && f.isIdle(name, copyAbandonedAfter):
			failure = os.Remove(filepath.Join(f.staging, name))
		case !stamped:
		case (ext == journalExt || ext == claimedExt) && !inherited && f.isIdle(name, abandonedAfter):
			failure = o.recoverJournal(ext)
		case (ext == journalExt || ext == claimedExt) && !inherited:
			recent = append(recent, name)
		case strings.Contains(name, "-"+f.task.Run()+"-"):
			// The run's own staged journals go with its checkpoints.
		case ext == finalExt:
			failure = committable{Output: o}.publishFinal()
		case ext == ledgerExt && f.task.Restarted():
			// Where locks do not reach other machines, this could restart a live job, which would do the same in return.
		case ext == ledgerExt || ext == closedLedgerExt:
			failure = f.sweepStaged(o, ext)
		}
		err = errors.Join(err, ignoreMissing(failure))
	}
	f.logSweep(err)
	return recent
}

// recoverOnceIdle watches some journals of other runs for abandonedAfter. It is for a job that starts just after another crashed.
func (f *folder) recoverOnceIdle(names []string) {
	for waited := time.Duration(0); waited <= abandonedAfter && retry.Sleep(f.task.Context(), publishEvery); waited += publishEvery {
		for _, name := range names {
			if stem, ext := splitExt(name); f.isIdle(name, abandonedAfter) {
				f.logSweep(output{f.dir, stem}.recoverJournal(ext))
			}
		}
	}
}

func (f *folder) logSweep(err error) {
	if ignoreMissing(err) != nil {
		f.task.Log().Warn("cannot clear away what other runs have left", "dir", f.staging, "error", err)
	}
}

func (f *folder) isIdle(name string, atLeast time.Duration) bool {
	info, err := disk.FreshStat(filepath.Join(f.staging, name))
	return err == nil && time.Since(info.ModTime()) > atLeast
}

func splitExt(name string) (stem, ext string) {
	ext = filepath.Ext(name)
	return strings.TrimSuffix(name, ext), ext
}

func isCopy(name string) bool {
	name, hidden := strings.CutPrefix(name, ".")
	_, rest, stamped := cutStamp(name)
	return hidden && stamped && strings.Contains(rest, visibleExt)
}

// sweepStaged removes those journals of a dead instance whose prepared lines are all visible. Its ledger goes last.
func (f *folder) sweepStaged(ledger output, ext string) error {
	if ext == ledgerExt {
		if closed, err := ledger.closeLedger(); err != nil || !closed {
			return err
		}
	}
	file, err := disk.Open(ledger.hidden(closedLedgerExt))
	if err != nil {
		return err
	}
	data, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	prepared, ok := parsePreparedTo(data)
	names, err := disk.Names(f.staging)
	if err != nil {
		return err
	}
	var kept []string
	for _, name := range names {
		o := output{f.dir, strings.TrimSuffix(name, stagedExt)}
		if o.Name == name || !ledgerCovers(ledger.Name, o.Name) {
			continue
		}
		visible, err := o.visibleSize()
		if err == nil && ok && visible >= prepared.owedOf(o.Name) {
			err = o.discard()
		} else {
			kept = append(kept, name)
		}
		if err != nil {
			return err
		}
	}
	if len(kept) == 0 {
		return ledger.removeLedger()
	}
	f.task.Log().Warn("a job that crashed may have committed lines that are not visible; resume it to publish them, or delete its journals if you need neither it nor its savepoints", "dir", f.staging, "journals", len(kept), "first", slices.Min(kept))
	return nil
}

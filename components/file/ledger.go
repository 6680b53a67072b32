package file

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"strings"
	"syscall"

	"github.com/galestream/gale/components/file/internal/disk"
)

const (
	// ledgerExt marks a ledger that its task may still write, and closedLedgerExt one that another has taken from it.
	ledgerExt, closedLedgerExt = ".prepared", ".abandoned"
	ledgerVersion              = 1
)

// ledger is a file that says how far one instance has offered its staged journals to checkpoints. No checkpoint, and so
// no savepoint or backup, can owe a line beyond that. So another run can tell which journals are safe to remove.
//
// It is named after the first journal that it covers, and covers the instance's later ones too. A journal with no
// ledger may be owed to its end. The instance holds a lock on it, which shows that it is alive. Safety does not depend
// on the lock: a ledger is renamed before it is read, and a Prepare fails unless the name was still there afterwards.
type ledger struct{ file *os.File }

// preparedTo is a ledger's content: all of the journals before the one with this name, and size bytes of that.
// It is a stored format. An empty ledger stands for the zero value.
type preparedTo struct {
	name string
	size int64
}

// encode gives all of one ledger's contents the same length, so that each can be written over the last.
func (p preparedTo) encode() []byte {
	text := fmt.Appendf(nil, "%d %q %020d", ledgerVersion, p.name, p.size)
	return fmt.Appendf(text, " %08x\n", crc32.ChecksumIEEE(text))
}

// parsePreparedTo reports false for a content that is torn or has another version.
func parsePreparedTo(data []byte) (p preparedTo, ok bool) {
	if len(data) == 0 {
		return p, true
	}
	_, err := fmt.Sscanf(string(data), "%d %q %d", new(int), &p.name, &p.size)
	return p, err == nil && string(p.encode()) == string(data)
}

// owedOf returns the most that a checkpoint can owe of a journal.
func (p preparedTo) owedOf(journal string) int64 {
	switch {
	case journal < p.name:
		return math.MaxInt64
	case journal == p.name:
		return p.size
	}
	return 0
}

// ledgerCovers takes names without their extensions.
func ledgerCovers(ledger, journal string) bool {
	_, instance, ok := cutStamp(ledger)
	return ok && journal >= ledger && strings.HasSuffix(journal, instance) && len(journal) == len(ledger)
}

func createLedger(first output) (*ledger, error) {
	file, err := os.OpenFile(first.hidden(ledgerExt), os.O_RDWR|os.O_CREATE|os.O_EXCL, filePermissions)
	if err != nil {
		return nil, err
	}
	_ = tryLock(file) // a file system without locks gives none to another run either
	return &ledger{file}, nil
}

func tryLock(file *os.File) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// record returns nil once p is durable, and certain to be seen by whoever takes the ledger.
func (l *ledger) record(p preparedTo) error {
	if _, err := l.file.WriteAt(p.encode(), 0); err != nil {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	_, err := disk.FreshStat(l.file.Name())
	return takenIfMissing(err)
}

// remove returns errTaken if another has the ledger, which would then be wrong about the instance's later journals.
func (l *ledger) remove() error {
	defer l.file.Close()
	return takenIfMissing(os.Remove(l.file.Name()))
}

func takenIfMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errTaken
	}
	return err
}

// closeLedger takes a ledger from its instance, and reports false if that is alive.
func (o output) closeLedger() (closed bool, err error) {
	file, err := os.OpenFile(o.hidden(ledgerExt), os.O_RDWR, 0)
	if err != nil {
		return false, err
	}
	defer file.Close()
	if tryLock(file) != nil {
		return false, nil
	}
	return true, os.Rename(file.Name(), o.hidden(closedLedgerExt))
}

func (o output) removeLedger() error {
	return errors.Join(ignoreMissing(os.Remove(o.hidden(ledgerExt))), ignoreMissing(os.Remove(o.hidden(closedLedgerExt))))
}

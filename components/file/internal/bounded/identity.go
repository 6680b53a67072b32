package bounded

import (
	"io"
	"os"
	"syscall"

	"github.com/zeebo/xxh3"

	"github.com/galestream/gale/components/file/internal/disk"
)

// hashedEnd is how much of each end of a file goes into its Hash.
const hashedEnd = 16 << 20

// identity lets a later local run recognise a file. Only Renew sets it.
type identity struct {
	Inode    uint64
	Modified int64
	Hash     uint64
	// Sum covers all of the first Summed bytes of a file that is too large for Hash to do so.
	Sum    uint32
	Summed int64
}

// stamp fills in all of the identity but the hashes.
func (in *input) stamp() error {
	info, err := disk.Stat(in.Path)
	if err != nil {
		return err
	}
	in.Identity.Modified = info.ModTime().UnixNano()
	if sys, ok := info.Sys().(*syscall.Stat_t); ok {
		in.Identity.Inode = sys.Ino
	}
	return nil
}

// completeIdentity adds the hashes that were not taken over from an earlier run.
func (in *input) completeIdentity() error {
	id := &in.Identity
	needsSum := in.Size > 2*hashedEnd && id.Summed < in.Size
	if id.Hash != 0 && !needsSum {
		return nil
	}
	file, err := os.Open(in.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	id.Hash, err = hashEnds(file, in.Size)
	if err == nil && needsSum {
		id.Sum, err = extendHash(id.Sum, file, id.Summed, in.Size)
		id.Summed = in.Size
	}
	return err
}

// hashEnds is of a file's first size bytes.
func hashEnds(file *os.File, size int64) (uint64, error) {
	head := min(size, hashedEnd)
	h := xxh3.New()
	_, err := io.Copy(h, io.MultiReader(&boundedReader{file, 0, head}, &boundedReader{file, max(head, size-hashedEnd), size}))
	return h.Sum64(), err
}

// isUnchanged reports whether the file has not been touched since it was old, whatever its name.
func (in input) isUnchanged(old input) bool {
	return in.Size == old.Size && in.Identity.Inode == old.Identity.Inode && in.Identity.Modified == old.Identity.Modified
}

// continues reports whether the file starts with all that old had.
func (in input) continues(old input) (bool, error) {
	switch {
	case in.Size < old.Size:
		return false, nil
	case old.Identity == identity{} || in.isUnchanged(old):
		return true, nil
	}
	file, err := os.Open(in.Path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	hash, err := hashEnds(file, old.Size)
	if err != nil || hash != old.Identity.Hash {
		return false, err
	}
	// A log that has only grown since a complete run is not read from its start each time.
	if old.Identity.Summed == 0 || in.Size > old.Size && len(old.Unread) == 0 && in.Identity.Inode == old.Identity.Inode {
		return true, nil
	}
	sum, err := extendHash(0, file, 0, old.Identity.Summed)
	return sum == old.Identity.Sum, err
}

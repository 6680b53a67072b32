package bounded

import (
	"bufio"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/zeebo/xxh3"

	"github.com/galestream/gale/components/file/internal/disk"
)

// hashedEnd is how much of each end of a file goes into its hash.
const hashedEnd = 16 << 20

// identity lets a later local run recognise a file. Only Renew sets it.
type identity struct {
	Inode    uint64
	Modified int64
	Hash     uint64
}

// stamp fills in all of the identity but the hash.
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

// hash covers the file's first size bytes.
func (in input) hash(size int64) (uint64, error) {
	file, err := os.Open(in.Path)
	if err != nil {
		return 0, disk.CannotRead(in.Path, err)
	}
	defer file.Close()
	head := min(size, hashedEnd)
	h := xxh3.New()
	if _, err := io.Copy(h, io.MultiReader(&boundedReader{file, 0, head}, &boundedReader{file, max(head, size-hashedEnd), size})); err != nil {
		return 0, disk.CannotRead(in.Path, err)
	}
	return h.Sum64(), nil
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
	hash, err := in.hash(old.Size)
	return hash == old.Identity.Hash, err
}

// lineStart is where a line starts in the text of a file.
type lineStart struct{ offset, lines int64 }

// firstNewLine returns where to go on in a file that was read when it had size bytes. A last line that had no
// ending then, and has since been made longer, is new.
func (in input) firstNewLine(size int64) (lineStart, error) {
	file, err := os.Open(in.Path)
	if err != nil {
		return lineStart{}, err
	}
	defer file.Close()
	if size == 0 {
		return lineStart{}, nil
	}
	if !in.Whole {
		var last [1]byte
		if _, err := file.ReadAt(last[:], size-1); err != nil || last[0] == '\n' {
			return lineStart{offset: size}, err
		}
	}
	encoding, err := disk.EncodingOf(in.Path, file)
	if err != nil {
		return lineStart{}, err
	}
	oldText, err := encoding.Text(&boundedReader{file, 0, size})
	if err != nil {
		return lineStart{}, err
	}
	last, length, err := lastLine(oldText)
	if err != nil || last.offset == length {
		return last, err
	}
	text, err := encoding.Text(&boundedReader{file, 0, in.Size})
	if err != nil {
		return lineStart{}, err
	}
	if _, err := io.CopyN(io.Discard, text, length); err != nil {
		return lineStart{}, err
	}
	next, err := bufio.NewReader(text).ReadByte()
	if errors.Is(err, io.EOF) || next == '\n' || next == '\r' {
		return lineStart{length, last.lines + 1}, nil
	}
	return last, err
}

// lastLine returns the place after the last line ending, and the length of the text.
func lastLine(text io.Reader) (last lineStart, length int64, err error) {
	for lines := bufio.NewReaderSize(text, 64<<10); ; {
		line, err := lines.ReadSlice('\n')
		length += int64(len(line))
		switch {
		case err == nil:
			last = lineStart{length, last.lines + 1}
		case errors.Is(err, io.EOF):
			return last, length, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return last, length, err
		}
	}
}

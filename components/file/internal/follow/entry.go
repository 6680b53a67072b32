package follow

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
)

// fileID identifies a file on one machine. On another machine, only the inode is the same.
type fileID struct{ device, inode uint64 }

// entry is a file as one scan of its folder found it.
type entry struct {
	path string
	fileID
	stamp
	// matches says that the pattern names it.
	matches bool
	// rotatedFrom is, if the path looks like that of a rotated file, the path before the rotation.
	rotatedFrom string
	// taken says that this scan has matched the entry to a followed file.
	taken bool
	// head is the start of its text, if that has been needed.
	head []byte
	// charset is that of its text, unless it has a byte order mark.
	charset disk.Charset
}

func entryOf(path string, info fs.FileInfo) *entry {
	e := &entry{path: path, stamp: stamp{info.Size(), info.ModTime().UnixNano()}}
	if sys, ok := info.Sys().(*syscall.Stat_t); ok {
		e.fileID = fileID{uint64(sys.Dev), sys.Ino} //nolint:unconvert // Dev is narrower on some systems
	}
	return e
}

func (e *entry) isWanted() bool { return e.matches || e.rotatedFrom != "" }

var errChanged = errors.New("the file was replaced or truncated")

// open fails with errChanged if the path has since been given to another file, or to none.
func (e *entry) open() (*os.File, error) {
	handle, err := os.Open(e.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}
	info, err := handle.Stat()
	if err == nil && entryOf(e.path, info).fileID != e.fileID {
		err = errChanged
	}
	if err != nil {
		handle.Close()
		return nil, err
	}
	return handle, nil
}

// sample is enough of a file's text to recognise it.
type sample struct {
	encoding disk.Encoding
	// head is the start of the text, and rawHead that of the file, unless it is gzipped.
	head, rawHead []byte
	// behind is what comes just before some offset of a plain file. It is nil if the file ends sooner.
	behind []byte
}

func (e *entry) sample(headSize, offset int64) (sample, error) {
	handle, err := e.open()
	if err != nil {
		return sample{}, err
	}
	defer handle.Close()
	return e.sampleFrom(handle, headSize, offset)
}

func (e *entry) sampleFrom(handle *os.File, headSize, offset int64) (s sample, err error) {
	s.encoding, err = disk.EncodingOf(e.path, handle, e.charset)
	if err != nil {
		return s, err
	}
	text, err := s.encoding.Text(io.NewSectionReader(handle, 0, e.Size))
	if err != nil {
		return s, err
	}
	s.head, err = io.ReadAll(io.LimitReader(text, headSize))
	if err != nil || s.encoding.Gzipped {
		return s, err
	}
	if !s.encoding.IsPlain() {
		s.rawHead, err = io.ReadAll(io.NewSectionReader(handle, 0, min(e.Size, headSize)))
		return s, err
	}
	s.rawHead = s.head
	s.behind = make([]byte, min(offset, record.BehindSize))
	_, err = handle.ReadAt(s.behind, offset-int64(len(s.behind)))
	if errors.Is(err, io.EOF) {
		s.behind, err = nil, nil
	}
	return s, err
}

// continues reports whether the sample is of the text that a cursor is in. For a file that is not plain, only its start
// is compared.
func (s sample) continues(c *cursor) bool {
	return c.startsAs(s.head) && (!s.encoding.IsPlain() || c.follows(s.behind))
}

// isUnfinished reports whether an error may only mean that a gzipped or UTF-16 file is still being written.
func isUnfinished(err error) bool {
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, disk.ErrNotUTF16)
}

// rotatedEnding is what rotation adds to a name: a number or a date, and perhaps .gz.
var rotatedEnding = regexp.MustCompile(`^[._-][0-9][0-9._:TZ-]*(\.gz)?$`)

func isRotated(path, origin string) bool {
	ending, extends := strings.CutPrefix(path, origin)
	return extends && rotatedEnding.MatchString(ending)
}

// isRelated reports whether path could be a copy of origin, as app.log.old and app-1.log could of app.log.
func isRelated(path, origin string) bool {
	folder, name := filepath.Split(origin)
	if dot := strings.IndexByte(name[1:], '.'); dot >= 0 {
		name = name[:dot+1]
	}
	rest, starts := strings.CutPrefix(path, origin[:len(folder)+len(name)])
	return starts && (rest == "" || strings.IndexByte("._-", rest[0]) >= 0) && !strings.ContainsRune(rest, filepath.Separator)
}

// listing is one scan of the files that a pattern names, and of their rotated forms.
type listing struct {
	// wanted is sorted by length of path, so that a file comes before its copies.
	wanted  []*entry
	byID    map[fileID]*entry
	byInode map[uint64][]*entry
	// folders has every file of each folder that search was called for.
	folders map[string][]*entry
	// unreadable has the files and folders that could not be listed.
	unreadable disk.Unreadable
	charset    disk.Charset
}

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

func list(pattern string, charset disk.Charset) (*listing, error) {
	matches, unreadable, err := disk.Glob(pattern)
	if err != nil {
		return nil, err
	}
	l := &listing{charset: charset, unreadable: unreadable, byID: map[fileID]*entry{}, byInode: map[uint64][]*entry{}, folders: map[string][]*entry{}}
	for _, path := range matches {
		l.want(path, "")
	}
	longer, unreadable, _ := disk.Glob(pattern + "[._\\-][0-9]*") // the pattern is valid
	maps.Copy(l.unreadable, unreadable)
	for _, path := range longer {
		for i := len(filepath.Dir(path)); i < len(path); i++ {
			if matched, _ := filepath.Match(pattern, path[:i]); matched && isRotated(path, path[:i]) {
				l.want(path, path[:i])
				break
			}
		}
	}
	slices.SortStableFunc(l.wanted, func(a, b *entry) int { return len(a.path) - len(b.path) })
	return l, nil
}

func (l *listing) want(path, rotatedFrom string) {
	info, err := disk.Stat(path)
	if err != nil {
		l.note(path, err)
		return
	}
	e, isNew := l.add(path, info)
	if isNew {
		e.matches = rotatedFrom == ""
		l.wanted = append(l.wanted, e)
	}
	if e.path == path {
		e.rotatedFrom = rotatedFrom
	}
}

// stat returns the entry of a regular file, or nil.
func (l *listing) stat(path string) *entry {
	info, err := os.Stat(path)
	if err != nil {
		l.note(path, disk.CannotRead(path, err))
		return nil
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	e, _ := l.add(path, info)
	return e
}

// add gives a file that has several names one entry.
func (l *listing) add(path string, info fs.FileInfo) (e *entry, isNew bool) {
	e = entryOf(path, info)
	e.charset = l.charset
	if known := l.byID[e.fileID]; known != nil {
		return known, false
	}
	l.byID[e.fileID] = e
	l.byInode[e.inode] = append(l.byInode[e.inode], e)
	return e, true
}

// note keeps a path's error, unless that shows that there is no file to follow.
func (l *listing) note(path string, err error) {
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, disk.ErrFolder) {
		l.unreadable[path] = err
	}
}

// mayHide reports whether a file that was first seen at origin, or a copy of it, could be behind an unreadable path.
func (l *listing) mayHide(origin string) bool {
	for path := range l.unreadable {
		if path == "." || strings.HasPrefix(origin, path+"/") || isRelated(path, origin) {
			return true
		}
	}
	return false
}

// search returns every file in a folder.
func (l *listing) search(folder string) []*entry {
	entries, searched := l.folders[folder]
	if searched {
		return entries
	}
	names, err := os.ReadDir(folder)
	if err != nil {
		l.note(folder, disk.CannotRead(folder, err))
	}
	for _, name := range names {
		if e := l.stat(filepath.Join(folder, name.Name())); e != nil {
			entries = append(entries, e)
		}
	}
	l.folders[folder] = entries
	return entries
}

// isSpare reports whether the file bolt has replaced a file, and keeps it hidden.
func (e *entry) isSpare() bool {
	hidden, _ := os.ReadDir(filepath.Join(filepath.Dir(e.path), disk.StagingName))
	return slices.ContainsFunc(hidden, func(other fs.DirEntry) bool {
		info, err := other.Info()
		return err == nil && entryOf("", info).fileID == e.fileID
	})
}

func isDeleted(handle *os.File) bool {
	info, err := handle.Stat()
	if err != nil {
		return true
	}
	sys, ok := info.Sys().(*syscall.Stat_t)
	return ok && sys.Nlink == 0
}

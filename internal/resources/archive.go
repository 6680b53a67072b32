package resources

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxStream bounds what a gzipped tar may expand to: its files, and room for their headers.
const maxStream = MaxSize + MaxEntries*(4<<10)

// entry is a member of an archive that is safe to create.
type entry struct {
	// name and target are clean. kind is tar.TypeDir, TypeReg, TypeSymlink or TypeLink.
	name, target string
	kind         byte
	mode         fs.FileMode
	content      io.Reader
}

// Check says why a tar, plain or gzipped, cannot be unpacked.
func Check(archive io.Reader) error {
	_, err := scan(archive, func(entry) error { return nil })
	return err
}

// scan calls use with each entry, parent folders first, and returns the name of the resource folder.
func scan(archive io.Reader, use func(entry) error) (top string, err error) {
	stream, err := decompress(archive)
	if err != nil {
		return "", unreadable(err)
	}
	s := &scanner{use: use, kinds: map[string]byte{".": tar.TypeDir}}
	limited := &io.LimitedReader{R: stream, N: maxStream}
	for r := tar.NewReader(limited); err == nil; {
		var h *tar.Header
		h, err = r.Next()
		if err == nil {
			if err := s.add(h, r); err != nil {
				return "", err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = io.Copy(io.Discard, limited) // gzip's checksum comes last
	}
	switch {
	case limited.N == 0:
		return "", errTooLarge
	case err != nil:
		return "", unreadable(err)
	case s.entries == 0:
		return "", errors.New("the tar is empty")
	case !s.outsideWrapper && s.kinds[wrapper] == tar.TypeDir:
		return wrapper, nil
	}
	return ".", nil
}

// wrapper is the resource folder itself in a tar that holds nothing else, as `tar -c resources` makes.
const wrapper = "resources"

func decompress(archive io.Reader) (io.Reader, error) {
	r := bufio.NewReader(archive)
	if magic, _ := r.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) { // a failed read fails again
		return gzip.NewReader(r)
	}
	return r, nil
}

func unreadable(err error) error {
	return fmt.Errorf("this is not a whole tar, plain or gzipped (%w); make one with `tar -czf resources.tgz -C DIR .`", err)
}

type scanner struct {
	usage
	use   func(entry) error
	kinds map[string]byte
	// outsideWrapper says that there is an entry outside the wrapper.
	outsideWrapper bool
}

func (s *scanner) add(h *tar.Header, content io.Reader) error {
	e := entry{name: path.Clean(h.Name), target: path.Clean(h.Linkname), kind: h.Typeflag, mode: plainMode(h.FileInfo().Mode()), content: content}
	switch e.kind {
	case tar.TypeXGlobalHeader:
		return nil
	case tar.TypeGNUSparse:
		e.kind = tar.TypeReg
	}
	if problem := s.check(e); problem != "" {
		return fmt.Errorf("%.200q %s", h.Name, problem)
	}
	// The tar of macOS adds a file of attributes for each entry.
	first, _, _ := strings.Cut(e.name, "/")
	s.outsideWrapper = s.outsideWrapper || first != wrapper && first != "._"+wrapper
	if err := s.addFolder(path.Dir(e.name)); err != nil {
		return err
	}
	return s.emit(e, max(h.Size, 0))
}

func (s *scanner) check(e entry) (problem string) {
	was, seen := s.kinds[e.name]
	switch {
	case !filepath.IsLocal(e.name):
		return "is outside the folder; make the tar with `tar -C DIR .`"
	case len(e.name) > maxName || len(e.target) > maxName || slices.ContainsFunc(strings.Split(e.name, "/"), func(part string) bool { return len(part) > 255 }):
		return "has too long a name"
	case !slices.Contains([]byte{tar.TypeDir, tar.TypeReg, tar.TypeSymlink, tar.TypeLink}, e.kind):
		return "is not a file, a folder or a link"
	case seen && (was == tar.TypeDir) != (e.kind == tar.TypeDir):
		return "is there twice, once as a folder"
	case e.kind == tar.TypeSymlink && !staysInside(e.name, e.target):
		return fmt.Sprintf("is a link to %.200q, outside the folder; `tar -h` packs what links lead to", e.target)
	case e.kind == tar.TypeLink && s.kinds[e.target] != tar.TypeReg:
		return fmt.Sprintf("is a hard link to %.200q, which is not an earlier file", e.target)
	}
	return ""
}

func (s *scanner) addFolder(name string) error {
	if kind, seen := s.kinds[name]; seen && kind != tar.TypeDir {
		return fmt.Errorf("%.200q has entries within it, but is not a folder", name)
	} else if seen {
		return nil
	}
	if err := s.addFolder(path.Dir(name)); err != nil {
		return err
	}
	return s.emit(entry{name: name, kind: tar.TypeDir}, 0)
}

func (s *scanner) emit(e entry, size int64) error {
	// A file that tar is given twice becomes a hard link to itself.
	if err := s.count(size); err != nil || e.kind == tar.TypeLink && e.target == e.name {
		return err
	}
	s.kinds[e.name] = e.kind
	return s.use(e)
}

// Unpack writes the files of a tar into dir, and returns the resource folder: dir, or one within it.
// It replaces the files of an earlier call, so it repairs them, and leaves any others alone.
func Unpack(archive io.Reader, dir string) (folder string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	top, err := scan(archive, func(e entry) error { return e.createIn(root) })
	return filepath.Join(dir, top), err
}

func (e entry) createIn(root *os.Root) error {
	if info, err := root.Lstat(e.name); err == nil {
		if e.kind == tar.TypeDir && info.IsDir() {
			return nil
		}
		if err := root.RemoveAll(e.name); err != nil {
			return err
		}
	}
	switch e.kind {
	case tar.TypeDir:
		return root.Mkdir(e.name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(e.target, e.name)
	case tar.TypeLink:
		return root.Link(e.target, e.name)
	}
	f, err := root.OpenFile(e.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, e.content)
	return errors.Join(err, f.Close())
}

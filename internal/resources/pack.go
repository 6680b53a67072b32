package resources

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// excluded are folders that tools keep beside scripts, and that no script needs.
var excluded = []string{".git", "__pycache__"}

// Folder returns the absolute path of a folder that exists, or "" for "".
func Folder(dir string) (string, error) {
	if dir == "" {
		return "", nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return "", fmt.Errorf("%s: %w", dir, errors.Unwrap(err))
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder", dir)
	}
	return filepath.Abs(dir)
}

// Pack writes a folder as a tar, which depends only on its names, contents and executable bits. A link
// that stays inside the folder is kept, and any other is replaced by what it leads to.
func Pack(w io.Writer, dir string) error {
	if _, err := Folder(dir); err != nil {
		return err
	}
	p := &packer{tar: tar.NewWriter(w)}
	if err := p.add(dir, ".", ".", nil); err != nil {
		return fmt.Errorf("pack %s: %w", dir, err)
	}
	return p.tar.Close()
}

type packer struct {
	tar *tar.Writer
	usage
}

// add packs file under a name. within is its name relative to the last folder that was reached through a link, or the
// same as name if there was none. parents lists the folders that hold it, to detect a cycle.
func (p *packer) add(file, name, within string, parents []fs.FileInfo) error {
	if target, err := os.Readlink(file); err == nil {
		target = path.Clean(target)
		if name != "." && staysInside(within, target) {
			return p.writeHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777})
		}
		within = "."
	}
	switch info, err := os.Stat(file); {
	case err != nil:
		return fmt.Errorf("%s: %w", name, errors.Unwrap(err))
	case info.Mode().IsRegular():
		return p.addFile(file, name, info)
	case !info.IsDir():
		return nil // A socket or a pipe has nothing to ship.
	case slices.ContainsFunc(parents, func(o fs.FileInfo) bool { return os.SameFile(o, info) }):
		return fmt.Errorf("%s is a folder that holds itself, by way of a link", name)
	default:
		return p.addFolder(file, name, within, append(parents, info))
	}
}

func (p *packer) addFolder(dir, name, within string, parents []fs.FileInfo) error {
	entries, err := os.ReadDir(dir)
	if err == nil {
		err = p.writeHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755})
	}
	for _, entry := range entries {
		if base := entry.Name(); err == nil && !slices.Contains(excluded, base) {
			err = p.add(filepath.Join(dir, base), path.Join(name, base), path.Join(within, base), parents)
		}
	}
	return err
}

func (p *packer) addFile(file, name string, info fs.FileInfo) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := p.writeHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size(), Mode: int64(plainMode(info.Mode()))}); err != nil {
		return err
	}
	_, err = io.CopyN(p.tar, f, info.Size())
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was read", name)
	}
	return err
}

func (p *packer) writeHeader(h *tar.Header) error {
	if err := p.count(h.Size); err != nil {
		return err
	}
	return p.tar.WriteHeader(h)
}

// plainMode reduces a file's mode to whether it is executable.
func plainMode(mode fs.FileMode) fs.FileMode {
	if mode&0o111 != 0 {
		return 0o755
	}
	return 0o644
}

// usage counts a folder's entries and bytes, and enforces the limits on them.
type usage struct{ entries, size int64 }

func (t *usage) count(size int64) error {
	t.entries++
	if t.entries > MaxEntries {
		return errTooMany
	}
	if size > MaxSize-t.size {
		return errTooLarge
	}
	t.size += size
	return nil
}

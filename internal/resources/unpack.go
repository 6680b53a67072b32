package resources

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
)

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

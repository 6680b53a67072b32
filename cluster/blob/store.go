// Package blob keeps what is too large for the Raft log: programs, resource folders and dead letters.
// A blob is named by its SHA-256, is on a majority of the voters before anything refers to it, and is
// checked whenever it is used.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

// MaxSize is the size of the largest blob.
const MaxSize = 512 << 20

// Errors to test for with errors.Is.
var (
	ErrTooLarge = fmt.Errorf("the upload is too large; the limit is %d MiB", MaxSize>>20)
	ErrMissing  = errors.New("no node that answers has a good copy")
	ErrNoRoom   = errors.New("free some space on that disk")
)

var namePattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// store is one node's blobs, each a file with its name. The folder's name is the version of this layout.
type store struct {
	dir string
	log *slog.Logger
}

func storeDir(dataDir string) string { return filepath.Join(dataDir, "blobs", "v1") }

// Held reports whether the data directory of a stopped node has a good copy of a blob.
func Held(dataDir, name string) bool {
	return store{storeDir(dataDir), slog.New(slog.DiscardHandler)}.verify(name)
}

func (s store) path(name string) string { return filepath.Join(s.dir, name) }

// put stores a blob durably. If want is not "", content with another name is refused.
func (s store) put(content io.Reader, want string) (string, error) {
	name, err := s.write(content, want)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		err = fmt.Errorf("%w; %w", err, ErrNoRoom)
	}
	return name, err
}

func (s store) write(content io.Reader, want string) (name string, err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(s.dir, "upload-")
	if err != nil {
		return "", err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(f, hash), io.LimitReader(content, MaxSize+1))
	name = hex.EncodeToString(hash.Sum(nil))
	switch {
	case err != nil:
		return "", err
	case size > MaxSize:
		return "", ErrTooLarge
	case want != "" && name != want:
		return "", fmt.Errorf("blob %.12s arrived damaged", want)
	}
	// A program is run from where it is stored.
	if err := errors.Join(f.Chmod(0o700), f.Sync(), f.Close()); err != nil {
		return "", err
	}
	if err := os.Rename(f.Name(), s.path(name)); err != nil {
		return "", err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	return name, dir.Sync()
}

// verify reports whether a good copy is here. It removes a damaged one, and saves a good one from the
// next collection, since its caller may be about to refer to it.
func (s store) verify(name string) bool {
	if !namePattern.MatchString(name) {
		return false
	}
	f, err := os.Open(s.path(name))
	if err != nil {
		return false
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil || hex.EncodeToString(hash.Sum(nil)) != name {
		s.log.Warn("a blob is damaged, and will be fetched again from another node", "file", f.Name())
		_ = os.Remove(f.Name()) // a fetch replaces it either way
		return false
	}
	return os.Chtimes(f.Name(), time.Time{}, time.Now()) == nil
}

func (s store) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

// collect removes the files that are not to be kept and were last used before a time.
func (s store) collect(keep map[string]bool, before time.Time) error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it is made with the first blob
	}
	for _, entry := range entries {
		if info, infoErr := entry.Info(); infoErr == nil && !keep[entry.Name()] && info.ModTime().Before(before) {
			if removeErr := os.Remove(s.path(entry.Name())); !errors.Is(removeErr, fs.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
	}
	return err
}

// Package blob keeps what is too large for the Raft log: programs, resource folders, state and dead letters.
// A blob is named by its SHA-256, is on a majority of the voters before anything refers to it, and is
// checked whenever it is used.
//
// It is Gale's own, and not for users' programs to import.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"sync"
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
	// mu keeps a blob from being collected just as it is touched.
	mu sync.Mutex
	// used holds the blobs that a checkpoint has referred to since they were put.
	used map[string]bool
	// pins counts the callers that need a blob to stay.
	pins map[string]int
}

func storeDir(dataDir string) string { return filepath.Join(dataDir, "blobs", "v1") }

// Held reports whether the data directory of a stopped node has a good copy of a blob.
func Held(dataDir, name string) bool {
	return (&store{dir: storeDir(dataDir), log: slog.New(slog.DiscardHandler)}).verify(name)
}

func (s *store) path(name string) string { return filepath.Join(s.dir, name) }

// put stores a blob durably. If want is not "", content with another name is refused.
func (s *store) put(content io.Reader, want string) (string, error) {
	name, err := s.write(content, want)
	if want == "" {
		s.mu.Lock()
		delete(s.used, name)
		s.mu.Unlock()
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		err = fmt.Errorf("%w; %w", err, ErrNoRoom)
	}
	return name, err
}

func (s *store) write(content io.Reader, want string) (name string, err error) {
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
func (s *store) verify(name string) bool {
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
	return s.touch(name)
}

// touch is verify without reading the blob.
func (s *store) touch(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return os.Chtimes(s.path(name), time.Time{}, time.Now()) == nil
}

// NoteUsed says that a checkpoint refers to blobs, so that they need not be kept for long once none does.
func (s *Service) NoteUsed(names []string) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for _, name := range names {
		s.store.used[name] = true
	}
}

func (s *store) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

// expired needs the lock.
func (s *store) expired(name string, now time.Time) bool {
	info, err := os.Stat(s.path(name))
	return err == nil && s.pins[name] == 0 && (now.Sub(info.ModTime()) > unusedFor || now.Sub(info.ModTime()) > stateUnusedFor && s.used[name])
}

// unused lists the files that are not to be kept, and have not been used for long enough.
func (s *store) unused(keep map[string]bool, now time.Time) (names []string) {
	entries, _ := os.ReadDir(s.dir) // it is made with the first blob
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.used, func(name string, _ bool) bool { return !keep[name] && !s.has(name) })
	for _, entry := range entries {
		if !keep[entry.Name()] && s.expired(entry.Name(), now) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// collect removes the unused files.
func (s *store) collect(keep map[string]bool, now time.Time) (err error) {
	for _, name := range s.unused(keep, now) {
		s.mu.Lock()
		if s.expired(name, now) {
			if removeErr := os.Remove(s.path(name)); !errors.Is(removeErr, fs.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
		s.mu.Unlock()
	}
	return err
}

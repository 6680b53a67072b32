// Package blob keeps what is too large for the Raft log: programs, resource folders, state and dead letters.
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
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/internal/durable"
)

// MaxSize is the size of the largest blob.
const MaxSize = 512 << 20

// Errors to test for with errors.Is.
var (
	ErrTooLarge = fmt.Errorf("the upload is too large; the limit is %d MiB", MaxSize>>20)
	ErrNoRoom   = errors.New("free some space on that disk")
)

var namePattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// A blob's mode says how long it is kept, so that a node still knows after a restart. One that users have uploaded
// may be a program, which is run from where it is stored.
const (
	lastingMode   fs.FileMode = 0o700
	transientMode fs.FileMode = 0o600
)

func isTransient(info fs.FileInfo) bool { return info.Mode()&0o100 == 0 }

// partialPrefix starts the name of a file that is still being written.
const partialPrefix = "upload-"

// store is one node's blobs, each a file with its name. The folder's name is the version of this layout.
type store struct {
	dir    string
	log    *slog.Logger
	opened time.Time

	// mu guards the rest, and keeps a blob from being collected just as it is touched.
	mu         sync.Mutex
	references map[string]reference
	uploads    uploads
	// pins counts the callers that need a blob to stay.
	pins map[string]int
}

func storeDir(dataDir string) string { return filepath.Join(dataDir, "blobs", "v1") }

// openStore removes what a crash left half written. The caller has the data directory's lock.
func openStore(dataDir string, log *slog.Logger) *store {
	s := &store{dir: storeDir(dataDir), log: log, opened: time.Now(), references: map[string]reference{}, uploads: uploads{}, pins: map[string]int{}}
	entries, _ := os.ReadDir(s.dir) // it is made with the first blob
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), partialPrefix) {
			_ = os.Remove(s.path(entry.Name())) // or else it is collected
		}
	}
	return s
}

// Dir is the folder that has this node's blobs. Its workers read their state from there.
func (s *Service) Dir() string { return s.store.dir }

// Held reports whether the data directory of a stopped node has a good copy of a blob.
func Held(dataDir, name string) bool {
	return (&store{dir: storeDir(dataDir), log: slog.New(slog.DiscardHandler)}).check(name) == nil
}

func (s *store) path(name string) string { return filepath.Join(s.dir, name) }

// put stores a blob durably. If want is not "", content with another name is refused.
func (s *store) put(content io.Reader, want string, mode fs.FileMode) (name string, err error) {
	defer func() {
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
			err = fmt.Errorf("%w; %w", err, ErrNoRoom)
		}
	}()
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(s.dir, partialPrefix)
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
	if old, err := os.Stat(s.path(name)); err == nil && !isTransient(old) {
		mode = lastingMode
	}
	if err := errors.Join(f.Chmod(mode), f.Sync(), f.Close()); err != nil {
		return "", err
	}
	if err := s.install(f.Name(), name, want == ""); err != nil {
		return "", err
	}
	return name, durable.SyncDir(s.dir)
}

// install renames a complete file to its blob's name. An original, unlike a copy from another node, starts with no record of
// earlier references.
func (s *store) install(file, name string, original bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if original {
		delete(s.references, name)
	}
	return os.Rename(file, s.path(name))
}

// errNoCopy means that one node has no good copy of a blob.
var errNoCopy = errors.New("there is no good copy")

var errDamaged = fmt.Errorf("%w: it is damaged", errNoCopy)

// check reads a blob through. Its error wraps errNoCopy only if that is certain.
func (s *store) check(name string) error {
	if !namePattern.MatchString(name) {
		return errNoCopy
	}
	f, err := os.Open(s.path(name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return errNoCopy
	} else if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil || hex.EncodeToString(hash.Sum(nil)) != name {
		return errDamaged
	}
	return nil
}

// verify is like check. It removes a damaged copy, and saves a good one from the next collection, since its
// caller may be about to refer to it.
func (s *store) verify(name string) error {
	err := s.check(name)
	switch {
	case errors.Is(err, errDamaged):
		s.log.Warn("a blob is damaged, and will be fetched again from another node", "file", s.path(name))
		_ = os.Remove(s.path(name)) // a fetch replaces it either way
	case err == nil && !s.touch(name) && !s.has(name):
		return errNoCopy
	}
	return err
}

// mode returns the file mode of a blob that this node has.
func (s *store) mode(name string) fs.FileMode {
	if info, err := os.Stat(s.path(name)); err == nil && isTransient(info) {
		return transientMode
	}
	return lastingMode
}

// touch is verify without reading the blob.
func (s *store) touch(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return os.Chtimes(s.path(name), time.Time{}, time.Now()) == nil
}

func (s *store) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

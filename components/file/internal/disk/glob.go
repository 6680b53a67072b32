package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var errBrokenLink = errors.New("it is a link to something that is missing")

// Unreadable has the errors of the paths that may be, or may hold, files that a pattern matches.
type Unreadable map[string]error

// Err returns an error that names the first path, or nil if there is none.
func (u Unreadable) Err() error {
	if len(u) == 0 {
		return nil
	}
	others := ""
	if len(u) > 1 {
		others = fmt.Sprintf(" (and %d more)", len(u)-1)
	}
	first := slices.Min(slices.Collect(maps.Keys(u)))
	return fmt.Errorf("%w%s; make it readable, or write a path that leaves it out", u[first], others)
}

// IsLiteral reports whether a pattern is a plain path: it has no wildcards, or a file has exactly that name.
func IsLiteral(pattern string) bool {
	_, err := os.Lstat(pattern)
	return err == nil || !hasWildcards(pattern)
}

func hasWildcards(pattern string) bool { return strings.ContainsAny(pattern, `*?[\`) }

// Glob returns the paths that a pattern matches, less those that a shell would hide. Unlike filepath.Glob, it also
// returns the folders that it could not search.
func Glob(pattern string) (paths []string, unreadable Unreadable, err error) {
	s := search{unreadable: Unreadable{}}
	for _, path := range s.expand(pattern) {
		if !isHidden(path) || isHidden(pattern) {
			paths = append(paths, path)
		}
	}
	if s.invalid != nil {
		return nil, nil, fmt.Errorf("%s is neither a file nor a valid pattern: %w", pattern, s.invalid)
	}
	return paths, s.unreadable, nil
}

func isHidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

// isIncidental reports whether a name is of the kind that systems and tools put among a user's folders, and often let
// no one else read.
func isIncidental(path string) bool { return isHidden(path) || filepath.Base(path) == "lost+found" }

// search gathers the errors of one Glob.
type search struct {
	unreadable Unreadable
	invalid    error
}

func (s *search) expand(pattern string) (paths []string) {
	parent, name := filepath.Split(pattern)
	if _, err := filepath.Match(name, ""); err != nil {
		s.invalid = err
		return nil
	}
	if !hasWildcards(parent) {
		paths, err := s.matchIn(parent+".", name)
		s.note(filepath.Clean(parent), err)
		return paths
	}
	for _, folder := range s.expand(strings.TrimRight(parent, "/")) {
		found, err := s.matchIn(folder, name)
		if !isIncidental(folder) || isIncidental(parent) {
			s.note(folder, err)
		}
		paths = append(paths, found...)
	}
	return paths
}

// matchIn returns the matches in one folder, and any error in searching it.
func (s *search) matchIn(folder, pattern string) (paths []string, err error) {
	if !hasWildcards(pattern) {
		if _, err := os.Lstat(folder + "/" + pattern); err != nil || pattern == "" {
			return nil, err
		}
		return []string{filepath.Join(folder, pattern)}, nil
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		matched, err := filepath.Match(pattern, entry.Name())
		if err != nil {
			s.invalid = err
		}
		if matched {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, err
}

// note keeps an error from a folder, unless it shows that nothing there can match.
func (s *search) note(folder string, err error) {
	err = explainMissing(folder, err)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		s.unreadable[folder] = CannotRead(folder, err)
	}
}

// explainMissing returns errBrokenLink in place of an error that such a link has caused.
func explainMissing(path string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, linkErr := os.Readlink(path)
	if linkErr != nil {
		return err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return errBrokenLink
	}
	return err
}

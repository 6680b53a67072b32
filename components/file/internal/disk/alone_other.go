//go:build !linux

package disk

import (
	"errors"
	"os"
)

// KnowsReaders is false on a system that does not tell whether a file is open.
func KnowsReaders(string) bool { return false }

// IsClosed is never certain there.
func IsClosed(string) bool { return false }

// OpenAlone always fails there.
func OpenAlone(string) (*os.File, error) { return nil, errors.ErrUnsupported }

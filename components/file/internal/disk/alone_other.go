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

// ChangeAlone always fails there.
func ChangeAlone(string, func(*os.File) error) (*os.File, error) { return nil, errors.ErrUnsupported }

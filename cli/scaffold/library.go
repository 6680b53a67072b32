// Package scaffold writes the module that `gale new` makes.
package scaffold

import (
	"io/fs"
	"os"
)

// WriteLibrary copies the library's source into dir.
func WriteLibrary(dir string, library fs.FS) error { return os.CopyFS(dir, library) }

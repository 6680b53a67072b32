// Package resources carries a topology's resource folder to its workers, as a tar.
package resources

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
)

// Limits on a folder, as it is once unpacked.
const (
	MaxSize    = 512 << 20
	MaxEntries = 100_000
	maxName    = 1024
)

var (
	errTooLarge = fmt.Errorf("the files hold more than %d MiB, which is the limit", MaxSize>>20)
	errTooMany  = fmt.Errorf("there are more than %d files and folders, which is the limit", MaxEntries)

	blobName = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

// IsBlob reports whether a spec's resources are the SHA-256 of an uploaded tar, and not a folder.
func IsBlob(resources string) bool { return blobName.MatchString(resources) }

// staysInside reports whether a symbolic link with a clean target leads to a place within the folder. In a clean target
// any .. comes first, and so passes only through real folders. So no chain of such links can lead out either.
func staysInside(name, target string) bool {
	return !path.IsAbs(target) && filepath.IsLocal(path.Join(path.Dir(name), target))
}

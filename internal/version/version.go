// Package version tells which build of Gale this is.
package version

import "runtime/debug"

// release is set by `make dist`.
var release string

// String returns the release's name or, failing that, the version that the go command has derived from git.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

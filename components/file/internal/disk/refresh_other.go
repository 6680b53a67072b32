//go:build !linux

package disk

import "os"

// Refresh does nothing on a system where only opening a file makes a network file system ask its server about it.
func Refresh(*os.File) error { return nil }

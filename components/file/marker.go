package file

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/galestream/gale/components/file/internal/disk"
)

// A run knows its output folder by a marker file in it. Each folder has its own, since an update may name another.
//
// A folder's markers are numbered, and only those within markersKept of the last stay. An older run knows the folder by those, as a
// copy of the folder from before the run has none with so high a number.
const (
	markerPrefix = "run-"
	markersKept  = 16
)

var errUnavailable = errors.New("it is away, or is not the folder that the run began with")

// marker is what the name run-RUN-SERIES.NUMBER.RANDOM says. It is a stored format. In a name of the form
// run-RUN-RANDOM, the series is "", and that marker stays for good.
type marker struct {
	run, series string
	number      uint64
}

func parseMarker(name string) (m marker) {
	rest, isMarker := strings.CutPrefix(name, markerPrefix)
	dash := strings.LastIndexByte(rest, '-')
	if !isMarker || dash < 0 {
		return m
	}
	m.run = rest[:dash]
	if parts := strings.Split(rest[dash+1:], "."); len(parts) == 3 {
		if number, err := strconv.ParseUint(parts[1], 10, 63); err == nil {
			m.series, m.number = parts[0], number
		}
	}
	return m
}

// nextMarker returns the name for a run's marker in a folder that has some names.
func nextMarker(run string, names []string) string {
	last := marker{series: rand.Text()[:13]}
	for _, name := range names {
		if m := parseMarker(name); m.number > last.number {
			last = m
		}
	}
	return fmt.Sprintf("%s%s-%s.%d.%s", markerPrefix, run, last.series, last.number+1, rand.Text()[:13])
}

// supersedes reports whether m can stand in for an older marker.
func (m marker) supersedes(older marker) bool {
	return older.series != "" && m.series == older.series && m.number >= older.number+markersKept
}

func (f *folder) markerKey() string { return "marker in " + f.dir }

// agreeOnMarker finds the run's marker. The first tasks each make one and propose it, and all but the winner's are
// removed. Later tasks make nothing: if the folder is missing by then, they must wait for it and not make a new one.
func (f *folder) agreeOnMarker() (err error) {
	mine := ""
	if !f.task.Agreed(f.markerKey()) {
		mine, err = f.makeMarker()
		if err != nil {
			return err
		}
	}
	f.markerName, err = f.task.Agree(f.markerKey(), mine)
	if err != nil {
		return err // the proposal may have won even so, and then its marker is needed
	}
	f.marker = parseMarker(f.markerName)
	if mine != "" && mine != f.markerName {
		return ignoreMissing(os.Remove(filepath.Join(f.staging, mine)))
	}
	return nil
}

func (f *folder) makeMarker() (name string, err error) {
	if err := makeFolders(f.staging); err != nil {
		return "", err
	}
	names, err := disk.Names(f.staging)
	if err != nil {
		return "", err
	}
	name = nextMarker(f.task.Run(), names)
	path := filepath.Join(f.staging, name)
	text := "The tasks of " + f.task.Component() + " look for this file to know that they share a folder. A later run removes it.\n"
	err = cmp.Or(os.WriteFile(path, []byte(text), filePermissions), syncPath(path), syncPath(f.staging))
	if err != nil {
		_ = os.Remove(path) // it may not exist
	}
	return name, err
}

// checkMarker returns errUnavailable if the folder is missing, or another is in its place.
func (f *folder) checkMarker() error {
	path := filepath.Join(f.staging, f.markerName)
	if _, err := disk.FreshStat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names, err := disk.Names(f.staging)
	isProof := func(name string) bool { return parseMarker(name).supersedes(f.marker) }
	if ignoreMissing(err) != nil || slices.ContainsFunc(names, isProof) {
		return err
	}
	return fmt.Errorf("%w; %s, and %s in it must stay until the run ends; if it is gone for good, make the empty file %s", errUnavailable, disk.MustBeShared, stagingName, path)
}

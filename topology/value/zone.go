package value

import (
	"archive/zip"
	_ "embed"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"
)

// zoneFiles is the IANA time zone database, which is in the public domain, as Go ships it. `make zones` renews it.
// time/tzdata would not do, since the machine's own files come before it.
//
//go:embed zoneinfo.zip
var zoneFiles string

// zones maps each name of the database, in lower case, to a function that loads it once.
var zones = sync.OnceValue(func() map[string]func() (*time.Location, error) {
	archive, err := zip.NewReader(strings.NewReader(zoneFiles), int64(len(zoneFiles)))
	if err != nil {
		panic(err)
	}
	loaders := map[string]func() (*time.Location, error){}
	for _, file := range archive.File {
		loaders[strings.ToLower(file.Name)] = sync.OnceValues(func() (*time.Location, error) {
			data, err := fs.ReadFile(archive, file.Name)
			if err != nil {
				return nil, err
			}
			return time.LoadLocationFromTZData(file.Name, data)
		})
	}
	return loaders
})

// Zone returns the zone of a name such as Europe/Paris, or of an offset such as +05:30. The empty name is UTC.
func Zone(name string) (*time.Location, error) {
	if name == "" || name == "Z" || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if offset, rest, ok := cutOffset(name); ok && rest == "" {
		return FixedZone(offset), nil
	}
	if load := zones()[strings.ToLower(name)]; load != nil {
		return load()
	}
	return nil, fmt.Errorf("%.60q is no time zone; give a name such as Europe/Paris, UTC, or an offset such as +05:30", name)
}

const (
	quarterHour = 15 * 60
	maxOffset   = 18 * 60 * 60
	secondsADay = 24 * 60 * 60
)

// fixedZones has a zone for each quarter of an hour, which covers the offsets that are in use.
var fixedZones = func() (table [2*maxOffset/quarterHour + 1]*time.Location) {
	for i := range table {
		table[i] = time.FixedZone("", i*quarterHour-maxOffset)
	}
	table[maxOffset/quarterHour] = time.UTC
	return table
}()

// FixedZone returns the zone that is so many seconds east of UTC. For the offsets in use it does not allocate.
func FixedZone(offset int) *time.Location {
	if offset%quarterHour == 0 && max(offset, -offset) <= maxOffset {
		return fixedZones[(offset+maxOffset)/quarterHour]
	}
	return time.FixedZone("", offset)
}

// Offset returns the seconds east of UTC that a time keeps in a tuple or in state. That is 0 for a time in
// time.Local, as time.Now and time.Unix give, so that no result depends on the machine.
func Offset(t time.Time) int {
	if t.Location() == time.Local {
		return 0
	}
	_, offset := t.Zone()
	return offset
}

// inZone returns the time at which a zone's clocks show wall, which is given as if it were UTC. Of a doubled hour it
// takes the first. A time in a missing hour is read on the clocks of before the change, so it moves forward.
func inZone(wall time.Time, zone *time.Location) time.Time {
	if zone == time.UTC {
		return wall
	}
	shown := func(offset int) (time.Time, bool) {
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		return t, Offset(t) == offset
	}
	before := wall.Add(-secondsADay * time.Second).In(zone)
	early, ok := shown(Offset(before))
	if ok {
		return early
	}
	if late, ok := shown(Offset(early)); ok {
		return late
	}
	return early
}

// abbreviated returns the offset that a zone means by an abbreviation, around a time.
func abbreviated(zone *time.Location, name string, around time.Time) (offset int, ok bool) {
	for _, days := range [...]int{0, -1, 1, -90, 90, -180, 180} {
		used, offset := around.AddDate(0, 0, days).In(zone).Zone()
		if used == name {
			return offset, true
		}
	}
	return 0, false
}

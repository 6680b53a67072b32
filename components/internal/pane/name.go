package pane

import (
	"fmt"
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"
)

// StateName names a state after the settings that give it its meaning, so that no other settings can misread it.
// The name is a stored format: the kind, and the FNV-1a hash of a line that has the settings.
func StateName(kind string, settings ...string) string { return kind + "-" + Hash(settings...) }

// HashSize is the length of a Hash.
const HashSize = 8

// Hash is the part of a StateName that stands for the settings.
func Hash(settings ...string) string {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(strings.Join(settings, " ") + "\n"))
	return fmt.Sprintf("%0*x", HashSize, hash.Sum32())
}

// List writes several values as one setting of a StateName.
func List(values ...string) string { return "[" + strings.Join(values, " ") + "]" }

// Number writes a number as a setting of a StateName.
func Number(n int64) string { return strconv.FormatInt(n, 10) }

func (g Grid) setting() string { return "{" + Number(g.Size) + " " + Number(g.Slide) + "}" }

var stateName = regexp.MustCompile(`^[a-z0-9-]+-[0-9a-f]{8}(-[a-z]+)?$`)

// IsStateName reports whether a name is one of StateName's, with or without a suffix.
func IsStateName(name string) bool { return stateName.MatchString(name) }

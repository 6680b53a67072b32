package rest

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
)

const (
	// DefaultPage is how many items of a list are sent when the request gives no limit.
	DefaultPage = 100
	// MaxPage is the highest limit that a request may give.
	MaxPage = 10_000
	// MaxWait is the longest duration that a request may give.
	MaxWait = 24 * time.Hour
)

// Query reads the parameters in a URL. A handler reads all that it needs, and then checks Err once.
type Query struct {
	url.Values
	// Err describes the first parameter that was read and is not valid.
	Err error
}

// Query returns the request's parameters.
func (c *Call) Query() *Query { return &Query{Values: c.URL.Query()} }

// Reject records that a parameter's value is not what the format describes, as in "a number from 0 to 9".
func (q *Query) Reject(name, format string, args ...any) {
	q.Err = cmp.Or(q.Err, BadRequestf("%s: %.40q is not %s", name, q.Get(name), fmt.Sprintf(format, args...)))
}

// Bool reads true or false. A name with no value is true.
func (q *Query) Bool(name string, otherwise bool) bool {
	if !q.Has(name) {
		return otherwise
	}
	set, err := strconv.ParseBool(cmp.Or(q.Get(name), "true"))
	if err != nil {
		q.Reject(name, "true or false")
	}
	return set
}

// Int reads a whole number within a range.
func (q *Query) Int(name string, otherwise, least, most int) int {
	n, err := strconv.Atoi(cmp.Or(q.Get(name), strconv.Itoa(otherwise)))
	if err != nil || n < least || n > most {
		q.Reject(name, "a number from %d to %d", least, most)
	}
	return n
}

// Duration reads a duration or a number of seconds. The range applies to otherwise too, unless that is nil.
func (q *Query) Duration(name string, otherwise *topology.Duration, least, most time.Duration) *topology.Duration {
	d := otherwise
	if text := q.Get(name); text != "" {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		d = new(topology.Duration)
		if err := d.UnmarshalText([]byte(text)); err != nil {
			q.Err = cmp.Or(q.Err, BadRequestf("%s: %w", name, err))
		}
	}
	if d != nil && (time.Duration(*d) < least || time.Duration(*d) > most) {
		q.Err = cmp.Or(q.Err, BadRequestf("%s: %v is out of range; it must be from %v to %v", name, time.Duration(*d), least, most))
	}
	return d
}

// ParseLogLevel reads one of types.LogLevels, in either case.
func ParseLogLevel(name string) (level slog.Level, err error) {
	if !slices.Contains(types.LogLevels, strings.ToLower(name)) {
		return 0, BadRequestf("%.40q is not a log level; there are %s", name, strings.Join(types.LogLevels, ", "))
	}
	err = level.UnmarshalText([]byte(name))
	return level, err
}

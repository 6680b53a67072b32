package cli

import (
	"time"

	"github.com/galestream/gale/topology"
	"github.com/urfave/cli/v2"
)

// durationFlag takes a duration as a spec does, which the library's own flag does not. Context.Duration reads it.
func durationFlag(flag cli.GenericFlag, byDefault time.Duration) cli.Flag {
	flag.Value = new(durationValue(byDefault))
	return &flag
}

type durationValue topology.Duration

func (d *durationValue) Set(text string) error {
	return (*topology.Duration)(d).UnmarshalText([]byte(text))
}

// String has no days, since Context.Duration parses it with the time package.
func (d *durationValue) String() string { return time.Duration(*d).String() }

// secondsFlag takes a number of seconds, as Storm's commands do, or a duration. durationOf reads it.
func secondsFlag(flag cli.StringFlag, shownAs string) cli.Flag {
	flag.Action = func(c *cli.Context, text string) error {
		if durationOf(c, flag.Name) == nil {
			return misusef(c, "%s %q is not a number of seconds, or a duration such as 5m or 1d", shownAs, text)
		}
		return nil
	}
	return &flag
}

// durationOf returns the value of a secondsFlag, or nil if it has no valid one.
func durationOf(c *cli.Context, flag string) *time.Duration {
	for _, unit := range []string{"", "s"} {
		var d durationValue
		if d.Set(c.String(flag)+unit) == nil && d >= 0 {
			return new(time.Duration(d))
		}
	}
	return nil
}

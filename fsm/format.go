package fsm

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/galestream/gale/internal/strictjson"
)

// Format is the latest version of the commands in the Raft log and of snapshots. Both are JSON.
//
// A cluster uses a version only once every member knows it, since a node that ignored part of a command would
// end with a state that no other has. So a field that a Command can reach, and that the first version lacks, has a tag:
//
//	since:"2"           a command that sets the field is refused until then
//	since:"2,optional"  the field is left out until then, unless it comes from a backup or a savepoint
//
// A rule of Apply that changes goes behind a test of change.format.
const Format = 2

const firstFormat = 1

// WriteFormat is the version that commands are written in now.
func (s *State) WriteFormat() int { return max(s.Format, commonFormat(s.Nodes)) }

// formatFor lets the command that records the last member's upgrade be the first of the new version.
func (s *State) formatFor(cmd Command) int {
	if cmd.Members != nil {
		return max(s.Format, commonFormat(cmd.Members.Nodes))
	}
	return s.WriteFormat()
}

// commonFormat is the highest version that this node and all the others know.
func commonFormat(nodes []Node) int {
	if len(nodes) == 0 {
		return firstFormat
	}
	common := Format
	for _, n := range nodes {
		common = min(common, n.Format)
	}
	return max(common, firstFormat)
}

// outdated names the members that do not know the latest format. An outdated leader records no formats, so what the members
// themselves gossip counts too.
func (s *State) outdated(log Log) (names []string) {
	for _, n := range s.Nodes {
		if max(n.Format, log.FormatOf(n.ID)) < Format {
			names = append(names, n.Name)
		}
	}
	return names
}

var errNeedsUpgrade = errors.New("the command needs a newer format")

// encodeCommand writes a command in its own Format, or returns errNeedsUpgrade.
func encodeCommand(cmd Command) ([]byte, error) {
	data, err := json.Marshal(cmd)
	if err != nil || cmd.Format == Format {
		return data, err
	}
	var older Command // a deep copy, as the caller's may share parts with the state
	if err := json.Unmarshal(data, &older); err != nil {
		return nil, err
	}
	if !downgrade(reflect.ValueOf(&older), cmd.Format) || archived(older) != archived(cmd) {
		return nil, errNeedsUpgrade
	}
	return json.Marshal(older)
}

// archived returns the part of a command that comes from a backup or a savepoint. No field may be left out of that part, or
// its meaning would change.
func archived(cmd Command) string {
	data, _ := json.Marshal([]any{cmd.Restore, cmd.From}) // the whole command has been encoded
	return string(data)
}

// since reads a field's tag.
func since(field reflect.StructField) (format int, optional bool) {
	number, optional := strings.CutSuffix(field.Tag.Get("since"), ",optional")
	format, _ = strconv.Atoi(number) // 0 for a field with no tag
	return format, optional
}

// downgrade clears the optional fields that a format lacks, and reports false if a required one is set.
func downgrade(v reflect.Value, format int) bool {
	fits := true
	switch v.Kind() {
	case reflect.Pointer:
		return v.IsNil() || downgrade(v.Elem(), format)
	case reflect.Slice:
		for i := range v.Len() {
			fits = fits && downgrade(v.Index(i), format)
		}
	case reflect.Map:
		for _, key := range v.MapKeys() {
			value := reflect.New(v.Type().Elem()).Elem()
			value.Set(v.MapIndex(key))
			fits = fits && downgrade(value, format)
			v.SetMapIndex(key, value)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch first, optional := since(field); {
			case !field.IsExported():
			case first <= format:
				fits = fits && downgrade(value, format)
			case optional:
				value.SetZero()
			default:
				fits = fits && value.IsZero()
			}
		}
	}
	return fits
}

// decodeCommand refuses an entry that has anything which this version would ignore. The first format is exempt,
// as every version has ignored the same parts of it.
func decodeCommand(data []byte) (cmd Command, err error) {
	strictErr := strictjson.Unmarshal(data, &cmd)
	if strictErr == nil {
		return cmd, checkFormat(nil, cmd.Format)
	}
	err = json.Unmarshal(data, &cmd)
	err = checkFormat(err, cmd.Format)
	if err != nil || cmd.Format == firstFormat {
		return cmd, err
	}
	return cmd, fmt.Errorf("it has a part that this gale does not know (%w); upgrade it", strictErr)
}

func checkFormat(decodeErr error, format int) error {
	if format > Format {
		return fmt.Errorf("it has format %d, but this gale reads only up to %d; upgrade it", format, Format)
	}
	if decodeErr == nil && format < firstFormat {
		decodeErr = errors.New("no format")
	}
	if decodeErr != nil {
		return fmt.Errorf("it is damaged (%w); empty the data directory and let the node join again", decodeErr)
	}
	return nil
}

package flux

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/magiconair/properties"

	"github.com/galestream/gale/topology/specfile"
)

var (
	placeholder = regexp.MustCompile(`\$\{[^{}\r\n]+\}`)
	listItem    = regexp.MustCompile(`^(.+)\[(\d+)\]$`)
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

func (t *translator) readFilter() error {
	path := t.Filter
	if path == "" {
		return nil
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(t.WorkDir, path)
	}
	data, err := t.read(filepath.Clean(path))
	if err != nil {
		return fmt.Errorf("--filter: %w", err)
	}
	t.properties, err = parseProperties(data)
	if err != nil {
		return fmt.Errorf("--filter: %s: %w", t.Filter, err)
	}
	return nil
}

// textOf returns a file in UTF-8, with LF for every kind of line end.
func textOf(data []byte) ([]byte, error) {
	text, err := specfile.Text(data)
	return []byte(lineEnds.Replace(string(text))), err
}

func parseProperties(data []byte) (map[string]string, error) {
	text, err := textOf(data)
	if err != nil {
		return nil, err
	}
	loaded, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(append(text, '\n'))
	if err != nil {
		return nil, err
	}
	return loaded.Map(), nil
}

// substitute replaces placeholders in a file's text before it is parsed, as Flux does, so a value may be
// a number or a list. One that has no value stays, since it may be meant for a shell.
func (t *translator) substitute(file string, data []byte) ([]byte, error) {
	if file != "" {
		file += ": "
	}
	text, err := textOf(data)
	if err != nil {
		return nil, fmt.Errorf("%s%w", file, err)
	}
	var out []byte
	number, size := 0, len(text)
	for line := range bytes.Lines(text) {
		number++
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			out = append(out, line...)
			continue
		}
		out = append(out, placeholder.ReplaceAllFunc(line, func(match []byte) []byte {
			if err != nil {
				return nil
			}
			value, whyNot := t.lookUp(string(match[2 : len(match)-1]))
			size += len(value)
			switch {
			case whyNot != "":
				t.Warn(fmt.Errorf("%sline %d: %.80s is left as it is: %s", file, number, match, whyNot))
				return match
			case strings.ContainsAny(value, "\r\n"):
				err = fmt.Errorf("%sline %d: the value of %.80s has a line break, which would change the file's structure", file, number, match)
			case size > 2*specfile.MaxSize:
				err = fmt.Errorf("%sline %d: %w", file, number, specfile.ErrTooLarge)
			}
			return []byte(value)
		})...)
	}
	return out, err
}

// lookUp returns the value of a placeholder, or else why it has none.
func (t *translator) lookUp(key string) (value, whyNot string) {
	name, fromEnv := strings.CutPrefix(key, "ENV-")
	if fromEnv && t.Env != nil {
		if value, set := t.Env(name); set {
			return value, ""
		}
		return "", "the variable is not set"
	}
	if value, set := t.properties[key]; set {
		return value, ""
	}
	switch m := listItem.FindStringSubmatch(key); {
	case fromEnv:
		return "", "--env-filter is not given"
	case t.Filter == "":
		return "", "--filter is not given"
	case m != nil && t.properties[m[1]] != "":
		return item(t.properties[m[1]], m[2])
	}
	return "", t.Filter + " does not have it"
}

// item picks from a list such as ["a", "b"].
func item(list, index string) (value, whyNot string) {
	var items []string
	parsed, err := specfile.Read("", []byte(list))
	if err != nil || parsed.Decode(&items) != nil {
		return "", `the property is not a list such as ["a", "b"]`
	}
	i, err := strconv.Atoi(index)
	if err != nil || i >= len(items) {
		return "", fmt.Sprintf("the list has %d items, counted from 0", len(items))
	}
	return items[i], ""
}

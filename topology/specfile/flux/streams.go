package flux

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

type stream struct {
	Name     string `json:"name"`
	From     string `json:"from"`
	To       string `json:"to"`
	Grouping struct {
		Type        string         `json:"type"`
		StreamID    string         `json:"streamId"`
		Args        []string       `json:"args"`
		CustomClass specfile.Value `json:"customClass"`
	} `json:"grouping"`
}

// input is a bolt's input, with the stream that it came from.
type input struct {
	topology.Input
	at specfile.Value
}

var groupings = map[string]topology.Grouping{
	"SHUFFLE": topology.Shuffle, "FIELDS": topology.ByFields, "ALL": topology.All, "GLOBAL": topology.Global, "NONE": topology.None,
	"DIRECT": topology.Direct, "LOCAL_OR_SHUFFLE": topology.LocalOrShuffle, "CUSTOM": topology.Custom,
}

// inputs returns the inputs of each bolt. As in Storm, a second subscription to a stream replaces the first.
func (t *translator) inputs() (map[string][]input, error) {
	all, places := map[string][]input{}, map[[3]string]int{}
	for _, at := range t.streams {
		var s stream
		if err := at.Decode(&s); err != nil {
			return nil, err
		}
		if index(t.bolts, s.To) < 0 {
			return nil, at.Errorf("`to` must be the id of a bolt, and %.80q is not", s.To)
		}
		in, err := t.input(s, at)
		if err != nil {
			return nil, err
		}
		key := [3]string{s.To, in.From, in.Stream}
		if i, repeated := places[key]; repeated {
			all[s.To][i] = in
		} else {
			places[key] = len(all[s.To])
			all[s.To] = append(all[s.To], in)
		}
	}
	return all, nil
}

func (t *translator) input(s stream, at specfile.Value) (in input, err error) {
	g := s.Grouping
	in = input{topology.Input{From: s.From, Stream: cmp.Or(g.StreamID, topology.DefaultStream), Grouping: groupings[strings.ToUpper(g.Type)]}, at}
	switch in.Grouping {
	case "":
		err = at.Errorf("the grouping's type is %.80q; it must be one of %s", g.Type, strings.Join(slices.Sorted(maps.Keys(groupings)), ", "))
	case topology.ByFields:
		in.Fields = g.Args
	case topology.Custom:
		in.Grouping = topology.PartialKey
		in.Fields, err = t.partialKey(g.CustomClass, at)
	}
	return in, err
}

// partialKey returns the key of the one custom grouping that Gale has built in.
func (t *translator) partialKey(class, stream specfile.Value) (fields []string, err error) {
	var o object
	switch err := class.Decode(&o); {
	case err != nil:
		return nil, err
	case o.ClassName == "":
		return nil, stream.Errorf("a CUSTOM grouping needs a customClass with a className")
	case o.ClassName != "org.apache.storm.grouping.PartialKeyGrouping":
		return nil, javaError(class, "use a built-in grouping, DIRECT with the script choosing the task, or a topology.Chooser in Go")
	case len(o.ConstructorArgs) != 1:
		return nil, class.Errorf("PartialKeyGrouping needs its Fields as the one item of constructorArgs")
	}
	err = t.argument(o.ConstructorArgs[0], &fields)
	return fields, err
}

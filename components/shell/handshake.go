package shell

import (
	"encoding/json"
	"maps"
	"strconv"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
)

// handshake returns the first message to a child.
func handshake(task topology.Task, p program, pidDir string) ([]byte, error) {
	text, err := json.Marshal(map[string]any{"pidDir": pidDir, "conf": stormConf(task, p), "context": stormContext(task), "compact": true})
	return append(multilang.ASCII(text), multilang.End...), err
}

func stormConf(task topology.Task, p program) map[string]any {
	spec := task.Spec()
	conf := map[string]any{
		"topology.name":                    spec.Name,
		"storm.id":                         task.Run(),
		"topology.workers":                 spec.Workers,
		"topology.acker.executors":         spec.Ackers(),
		"topology.debug":                   spec.Config.Debug,
		"topology.message.timeout.secs":    time.Duration(spec.Config.MessageTimeout).Seconds(),
		"topology.subprocess.timeout.secs": p.timeout().Seconds(),
		"topology.max.spout.pending":       nil,
		"topology.tick.tuple.freq.secs":    nil,
	}
	if limit := spec.Config.MaxPending; limit > 0 {
		conf["topology.max.spout.pending"] = limit
	}
	if tick := spec.Component(task.Component()).Declared.Tick; tick > 0 {
		conf["topology.tick.tuple.freq.secs"] = time.Duration(tick).Seconds()
	}
	for key, value := range spec.Config.Params {
		conf[key] = value
	}
	maps.Copy(conf, p.Conf)
	return conf
}

// table is a map of maps.
type table map[string]map[string]any

func (t table) set(row, column string, value any) {
	if t[row] == nil {
		t[row] = map[string]any{}
	}
	t[row][column] = value
}

// stormContext has no null in place of a list or a map, which clients do not survive.
func stormContext(task topology.Task) map[string]any {
	spec := task.Spec()
	self := spec.Component(task.Component())
	components := map[string]string{}
	for _, e := range spec.Executors() {
		for i := range e.Tasks {
			components[strconv.Itoa(e.FirstTask+i)] = e.Component
		}
	}
	streams, outputFields := []string{}, map[string][]string{}
	for _, s := range self.Declared.Streams {
		streams, outputFields[s.Name] = append(streams, s.Name), append([]string{}, s.Fields...)
	}
	targets, sources, sourceFields := table{}, table{}, table{}
	for _, bolt := range spec.Bolts {
		for _, in := range bolt.Inputs {
			if in.From == self.ID {
				targets.set(in.Stream, bolt.ID, stormGrouping(in))
			}
		}
	}
	// Storm lists the streams that the bolt does not read too, whose fields can only trip a client up.
	for _, in := range self.Inputs {
		source := spec.Component(in.From)
		sources.set(in.From, in.Stream, stormGrouping(in))
		sourceFields.set(in.From, in.Stream, append([]string{}, source.Declared.Streams[source.StreamIndex(in.Stream)].Fields...))
	}
	return map[string]any{
		"taskid": task.ID(), "componentid": self.ID, "task->component": components,
		"streams": streams, "stream->outputfields": outputFields, "stream->target->grouping": targets,
		"source->stream->grouping": sources, "source->stream->fields": sourceFields,
	}
}

var stormGroupings = map[topology.Grouping]string{
	topology.Shuffle: "SHUFFLE", topology.ByFields: "FIELDS", topology.Global: "FIELDS", topology.All: "ALL",
	topology.None: "NONE", topology.Direct: "DIRECT", topology.LocalOrShuffle: "LOCAL_OR_SHUFFLE",
	topology.PartialKey: "CUSTOM_SERIALIZED", topology.Custom: "CUSTOM_SERIALIZED",
}

func stormGrouping(in topology.Input) map[string]any {
	grouping := map[string]any{"type": stormGroupings[in.Grouping]}
	if grouping["type"] == "FIELDS" {
		grouping["fields"] = append([]string{}, in.Fields...)
	}
	return grouping
}

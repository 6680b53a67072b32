package flux

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// config is Storm's settings, by key.
type config map[string]specfile.Value

// The keys that Gale acts on.
const (
	keyWorkers        = "topology.workers"
	keyAckers         = "topology.acker.executors"
	keyTimeout        = "topology.message.timeout.secs"
	keyTimeoutsOn     = "topology.enable.message.timeouts"
	keyDebug          = "topology.debug"
	keyPriority       = "topology.priority"
	keyMaxPending     = "topology.max.spout.pending"
	keyTick           = "topology.tick.tuple.freq.secs"
	keyChildTimeout   = "topology.subprocess.timeout.secs"
	keyEnvironment    = "topology.environment"
	keyTasks          = "topology.tasks"
	keyMaxParallelism = "topology.max.task.parallelism"
	keyCPU            = "topology.component.cpu.pcore.percent"
	keyOnHeap         = "topology.component.resources.onheap.memory.mb"
	keyOffHeap        = "topology.component.resources.offheap.memory.mb"
)

var (
	// componentKeys may be set for one component, and topologyKeys only for all.
	componentKeys = []string{keyMaxPending, keyTick, keyChildTimeout, keyEnvironment, keyTasks, keyMaxParallelism, keyCPU, keyOnHeap, keyOffHeap}
	topologyKeys  = []string{keyWorkers, keyAckers, keyTimeout, keyTimeoutsOn, keyDebug, keyPriority}
	secondsKeys   = []string{keyTimeout, keyTick, keyChildTimeout}
)

// stormPriority is Storm's default, and its least important. Its most important is 0.
const stormPriority = 29

// configure sets what applies to the whole topology.
func (t *translator) configure() error {
	var r reader
	given, c := t.config, &t.spec.Config
	t.spec.Workers = r.integer(given[keyWorkers], 1)
	c.MessageTimeout = r.seconds(given[keyTimeout])
	c.Debug = r.boolean(given[keyDebug], false)
	c.Priority = stormPriority - r.integer(given[keyPriority], stormPriority)
	if !given[keyAckers].Absent() {
		c.Ackers = new(r.integer(given[keyAckers], 0))
	}
	if !given[keyTimeout].Absent() && c.MessageTimeout == 0 {
		r.refuse(given[keyTimeout], "more than 0 seconds")
	}
	if !r.boolean(given[keyTimeoutsOn], true) {
		c.MessageTimeout = topology.Duration(24 * time.Hour)
		t.Warn(given[keyTimeoutsOn].Errorf("the message timeout cannot be turned off, so it is set to its maximum of one day"))
	}
	for path, key := range map[string]string{"workers": keyWorkers, "config.ackers": keyAckers, "config.message_timeout": keyTimeout, "config.priority": keyPriority} {
		t.origins[path] = given[key]
	}
	t.warnOfUnusedKeys(given, slices.Concat(topologyKeys, componentKeys))
	return r.err
}

// limitPending applies one spout's limit. Gale has one for all spouts, which is the lowest.
func (t *translator) limitPending(r *reader, at specfile.Value) {
	limit, c := r.integer(at, 0), &t.spec.Config
	if limit == 0 {
		return
	}
	limit = min(limit, topology.MaxPending)
	if c.MaxPending != 0 && c.MaxPending != limit {
		t.Warn(at.Errorf("all spouts have the same limit, so the lowest applies"))
	}
	c.MaxPending = min(limit, cmp.Or(c.MaxPending, limit))
}

func (t *translator) warnOfUnusedKeys(given config, used []string) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if at := given[key]; strings.HasPrefix(key, "topology.") && !slices.Contains(used, key) && !at.Absent() {
			t.Warn(at.Errorf("this has no effect here, but scripts still find it in their conf"))
		}
	}
}

// The YAML of Flux is version 1.1, which has more words for true and false.
var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// jsonOf returns a setting as a script would get it from Storm.
func jsonOf(v specfile.Value) (json.RawMessage, error) {
	if b, ok := booleans[strings.ToLower(v.Bare())]; ok {
		return json.Marshal(b)
	}
	return v.JSON()
}

// forScripts is jsonOf for the value of a key. A script expects seconds where a duration was given.
func (c config) forScripts(key string) (json.RawMessage, error) {
	if d, ok := durationOf(c[key]); ok && slices.Contains(secondsKeys, key) {
		return json.Marshal(time.Duration(d).Seconds())
	}
	return jsonOf(c[key])
}

// reader converts values, and keeps its first error. It also accepts quoted numbers and booleans, since placeholders are often quoted.
type reader struct{ err error }

func (r *reader) refuse(v specfile.Value, want string) {
	r.err = cmp.Or(r.err, v.Errorf("expected %s, but found %.80q", want, r.text(v)))
}

func (r *reader) text(v specfile.Value) (text string) {
	r.err = cmp.Or(r.err, v.Decode(&text))
	return strings.TrimSpace(text)
}

func (r *reader) boolean(v specfile.Value, absent bool) bool {
	if v.Absent() {
		return absent
	}
	b, ok := booleans[strings.ToLower(r.text(v))]
	if !ok {
		r.refuse(v, "true or false")
	}
	return b
}

// number is 0 for an absent value.
func (r *reader) number(v specfile.Value) float64 {
	if v.Absent() {
		return 0
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(r.text(v), "_", ""), 64)
	if err != nil || !(n >= 0 && n <= math.MaxInt32) {
		r.refuse(v, "a number from 0 to 2147483647")
		return 0
	}
	return n
}

func (r *reader) integer(v specfile.Value, absent int) int {
	if v.Absent() {
		return absent
	}
	n := r.number(v)
	if n != math.Trunc(n) {
		r.refuse(v, "a whole number")
	}
	return int(n)
}

// seconds reads a number of seconds, or a duration.
func (r *reader) seconds(v specfile.Value) topology.Duration {
	if d, ok := durationOf(v); ok {
		return d
	}
	return topology.Duration(r.number(v) * float64(time.Second))
}

// durationOf returns a value that is a positive duration with a unit.
func durationOf(v specfile.Value) (d topology.Duration, ok bool) {
	err := v.Decode(&d)
	return d, err == nil && d > 0
}

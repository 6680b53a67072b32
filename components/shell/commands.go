package shell

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
)

// maxTupleSize is the limit of a tuple. Gale would fail the topology of a spout that went past it.
const maxTupleSize = 8 << 20

// childError is an error that a child has sent.
type childError struct{ text string }

// Error leaves out the middle of a long text, since a stack trace says the most at its ends.
func (r *childError) Error() string {
	const head, tail = 300, 900
	text := strings.TrimSpace(r.text)
	if len(text) > head+tail {
		text = text[:head] + " … " + text[len(text)-tail:]
	}
	return strings.ToValidUTF8(text, "")
}

var logLevels = map[int]slog.Level{0: slog.LevelDebug, 1: slog.LevelDebug, 3: slog.LevelWarn, 4: slog.LevelError}

func (k *launcher) log(m *multilang.Message) {
	k.task.Log().Log(k.ctx, logLevels[m.Level], m.Text)
}

// updateMetric updates a counter or a gauge. In Storm the Java side registers the kind; here the value's type decides.
func (k *launcher) updateMetric(m *multilang.Message) error {
	switch v := m.Params.(type) {
	case nil:
		k.task.Counter(m.Name).Add(1)
		return nil
	case int64:
		if v >= 0 {
			k.task.Counter(m.Name).Add(v)
			return nil
		}
	case float64:
		k.task.Gauge(m.Name).Set(v)
		return nil
	}
	return k.errorf("gave the metric %.80q the value %.80s; a counter takes a whole number from 0, and a gauge a float", m.Name, fmt.Sprint(m.Params))
}

func wantsTasks(emit *multilang.Message) bool { return emit.NeedTaskIDs && emit.Task == 0 }

// checkEmit says why an emit's values cannot be a tuple, or returns nil.
func (k *launcher) checkEmit(emit *multilang.Message) error {
	if emit.ValueErr != nil {
		return k.errorf("emitted an invalid tuple: %w", emit.ValueErr)
	}
	// No value is more than three times the size of its JSON, so only a large emit needs measuring.
	if emit.Size > maxTupleSize/3 {
		var size byteCount
		encoder := msgpack.NewEncoder(&size)
		encoder.UseCompactInts(true)
		if err := encoder.Encode(emit.Tuple); err != nil || size > maxTupleSize {
			return k.errorf("emitted a tuple of %d bytes; the limit is %d", size, maxTupleSize)
		}
	}
	return nil
}

type byteCount int

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// forward emits a child's tuple, and returns the tasks that it reached if the child wants them.
func forward(emit *multilang.Message, out topology.Output) []int {
	if emit.Stream != "" {
		out = out.Stream(emit.Stream)
	}
	if emit.Task != 0 {
		out = out.Direct(emit.Task)
	}
	if !wantsTasks(emit) {
		out.Emit(emit.Tuple...)
		return nil
	}
	var tasks []int
	out.Receivers(&tasks).Emit(emit.Tuple...)
	return tasks
}

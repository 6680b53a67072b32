package sched

import (
	"encoding/json"
	"time"

	"github.com/galestream/gale/internal/strictjson"
	"github.com/galestream/gale/topology"
)

// Registry makes schedulers by name.
type Registry map[string]func() Scheduler

// DefaultName is the scheduler that a cluster uses until it is told otherwise.
const DefaultName = "default"

// Builtin returns the schedulers that come with Gale.
func Builtin() Registry {
	return Registry{
		DefaultName:      func() Scheduler { return new(Default) },
		"even":           func() Scheduler { return Even{} },
		"multitenant":    func() Scheduler { return new(Multitenant) },
		"isolation":      func() Scheduler { return new(Isolation) },
		"resource-aware": func() Scheduler { return ResourceAware{} },
	}
}

// ReadConfig decodes a scheduler's settings into a struct, and refuses a key that the struct does not have.
func ReadConfig(config json.RawMessage, into any) error {
	if len(config) == 0 {
		return nil
	}
	return strictjson.Unmarshal(config, into)
}

// settling is the setting of the schedulers that move running workers onto new nodes.
type settling struct {
	// Settle is how long a node must have been up before anything that runs is moved to it.
	Settle *topology.Duration `json:"settle"`
}

func (s settling) settle() time.Duration {
	if s.Settle == nil {
		return 30 * time.Second
	}
	return time.Duration(*s.Settle)
}

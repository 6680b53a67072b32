package fsm

import (
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/galestream/gale/topology"
)

// Settings apply to the whole cluster, so every leader acts alike.
type Settings struct {
	Scheduler SchedulerChoice `json:"scheduler,omitzero"`
	// PlainLinks turns off TLS on the tuple links of workers that start from now on, even off loopback.
	PlainLinks bool `json:"plain_links,omitempty"`
	// LogLevel is the log level of the nodes.
	LogLevel slog.Level `json:"log_level,omitzero"`
}

// SchedulerChoice names a scheduler, or the default one with "", and gives its settings.
type SchedulerChoice struct {
	Name   string          `json:"name,omitempty"`
	Config json.RawMessage `json:"config,omitempty"`
}

// Configure changes the settings that it gives.
type Configure struct {
	Scheduler  *SchedulerChoice `json:"scheduler,omitempty"`
	PlainLinks *bool            `json:"plain_links,omitempty"`
	LogLevel   *slog.Level      `json:"log_level,omitempty"`
}

// Traits are what a node tells the schedulers about itself.
type Traits struct {
	Labels   map[string]string  `json:"labels,omitempty"`
	Capacity topology.Resources `json:"capacity"`
	// Trouble says why the node cannot start workers. Stranded lists, by WorkerName, the workers that it has failed to
	// start.
	Trouble  string   `json:"trouble,omitempty"`
	Stranded []string `json:"stranded,omitempty"`
}

// WorkerName identifies a worker within the cluster.
func WorkerName(topology string, worker int) string { return topology + "." + strconv.Itoa(worker) }

// Equal reports whether two nodes are alike.
func (t Traits) Equal(o Traits) bool {
	return t.Capacity == o.Capacity && maps.Equal(t.Labels, o.Labels) && t.Trouble == o.Trouble && slices.Equal(t.Stranded, o.Stranded)
}

// SetTraits records a member's traits.
type SetTraits struct {
	Node   string `json:"node"`
	Traits Traits `json:"traits"`
}

// SchedulerStatus records why the scheduler gives no plan. An empty Problem says that it works again.
type SchedulerStatus struct {
	Problem string `json:"problem,omitempty"`
}

func (c change) configure(set Configure) Result {
	if set.Scheduler != nil {
		c.Settings.Scheduler = *set.Scheduler
		c.SchedulerProblem = ""
		c.Plans++
	}
	if set.PlainLinks != nil {
		c.Settings.PlainLinks = *set.PlainLinks
	}
	if set.LogLevel != nil {
		c.Settings.LogLevel = *set.LogLevel
	}
	return Result{}
}

func (c change) setLogLevel(t *Topology, level slog.Level) Result {
	if t.Outcome != "" {
		return refuseEnded(t)
	}
	t.LogLevel = level
	c.reviseOrders(t)
	return Result{}
}

func (c change) setTraits(set SetTraits) Result {
	if _, member := c.Node(set.Node); !member {
		return refuse(NotFound, "the node is not a member")
	}
	c.Traits = withEntry(c.Traits, set.Node, set.Traits)
	c.Plans++
	return Result{}
}

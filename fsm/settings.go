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
	// PlainLinks keeps the tuple links of workers that start from now on out of TLS, off loopback too.
	PlainLinks bool `json:"plain_links,omitempty"`
	// LogLevel is that of the nodes.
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

// Traits are what a node says of itself to the schedulers.
type Traits struct {
	Labels   map[string]string  `json:"labels,omitempty"`
	Capacity topology.Resources `json:"capacity"`
	// Trouble says why it cannot start workers, and Stranded lists, by WorkerName, those that it has failed to.
	Trouble  string   `json:"trouble,omitempty"`
	Stranded []string `json:"stranded,omitempty"`
}

// WorkerName identifies a worker within the cluster.
func WorkerName(topology string, worker int) string { return topology + "." + strconv.Itoa(worker) }

// Equal reports whether two nodes are alike.
func (t Traits) Equal(o Traits) bool {
	return t.Capacity == o.Capacity && maps.Equal(t.Labels, o.Labels) && t.Trouble == o.Trouble && slices.Equal(t.Stranded, o.Stranded)
}

// Introduce records a member's traits.
type Introduce struct {
	Node   string `json:"node"`
	Traits Traits `json:"traits"`
}

// Verdict records why the scheduler gives no plan, or that it does again.
type Verdict struct {
	Problem string `json:"problem,omitempty"`
}

func (c change) configure(k Configure) Result {
	if k.Scheduler != nil {
		c.Settings.Scheduler, c.SchedulerProblem = *k.Scheduler, ""
		c.Plans++
	}
	if k.PlainLinks != nil {
		c.Settings.PlainLinks = *k.PlainLinks
	}
	if k.LogLevel != nil {
		c.Settings.LogLevel = *k.LogLevel
	}
	return Result{}
}

func (c change) setLogLevel(t *Topology, level slog.Level) Result {
	if result, refused := refuseIfStopping(t); refused && t.Outcome != "" {
		return result
	}
	t.LogLevel = level
	c.touch(t)
	return Result{}
}

func (c change) introduce(i Introduce) Result {
	if _, member := c.Node(i.Node); !member {
		return refuse(NotFound, "the node is not a member")
	}
	traits := map[string]Traits{}
	maps.Copy(traits, c.Traits)
	traits[i.Node], c.Traits = i.Traits, traits
	c.Plans++
	return Result{}
}

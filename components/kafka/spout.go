package kafka

import (
	"cmp"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

// Spout emits the committed records of a topic. Its partitions are its splits: Gale divides them among the tasks and
// keeps their offsets, so the spout joins no consumer group.
type Spout struct {
	Brokers   []string            `json:"brokers" place:"name" doc:"Required. One or more brokers, each as HOST:PORT"`
	Topic     string              `json:"topic" place:"name" doc:"Required. The topic to read"`
	Group     string              `json:"group,omitempty" place:"name" doc:"A consumer group to commit the offsets of fully processed records to. A new submission starts from its offsets. By default there is none"`
	Start     string              `json:"start,omitempty" doc:"Where a submission starts if the group has no offsets, or one past the end: earliest, the default, or latest"`
	StopAtEnd bool                `json:"stop_at_end,omitempty" doc:"Stops after the records that were committed to the topic when the run began. By default the spout never ends"`
	Format    string              `json:"format,omitempty" doc:"text (the default), bytes or json. With text or bytes the spout emits value and key, and with json the keys listed in fields"`
	Fields    []string            `json:"fields,omitempty" doc:"The fields to take from each JSON object. Required with the format json"`
	Types     map[string]string   `json:"types,omitempty" doc:"The types of fields, by name: text, int, decimal, float, bool or time. It covers value, key and those in fields. By default a field is as the format gives it"`
	Metadata  []string            `json:"metadata,omitempty" doc:"More fields to emit, from key, topic, partition, offset, timestamp and headers. None by default"`
	TLS       *tlsconfig.Settings `json:"tls,omitempty" doc:"Connects with TLS, which is off by default. An empty map trusts the system's certificate authorities"`
	SASL      *SASL               `json:"sasl,omitempty" doc:"Authenticates with SASL, which is off by default"`
}

// About describes it for `gale components`.
func (Spout) About() string {
	return "Reads a Kafka topic, and shares its partitions among the tasks. It emits value and key, or the chosen fields of JSON records."
}

const (
	earliest = "earliest"
	latest   = "latest"
)

func (s Spout) target() target { return target{s.Brokers, s.Topic, s.TLS, s.SASL} }

// Declare implements topology.SpoutType.
func (s Spout) Declare([]topology.Source) (topology.Declaration, error) {
	if err := s.target().check(); err != nil {
		return topology.Declaration{}, err
	}
	if start := cmp.Or(s.Start, earliest); start != earliest && start != latest {
		return topology.Declaration{}, setting.Errorf("start", "unknown start %.80q; use %s or %s", start, earliest, latest)
	}
	e, err := newEmitter(nil, s)
	if err != nil {
		return topology.Declaration{}, err
	}
	return e.declaration, nil
}

// Renew implements topology.Renewer. The next tasks agree on a new end.
func (s Spout) Renew(stored topology.Stored) error {
	delete(stored.Agreed, s.endKey())
	return nil
}

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	emitter, err := newEmitter(task, s)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	cluster, err := s.target().load(task)
	if err != nil {
		return nil, err
	}
	if err := cluster.require(task, s.acls()); err != nil {
		return nil, err
	}
	admin, err := cluster.client(readLimits...)
	if err != nil {
		return nil, err
	}
	src := &source{Spout: s, task: task, cluster: cluster, admin: admin}
	topic, err := src.agreeOnBounds()
	if err != nil {
		admin.Close()
		return nil, err
	}
	src.throttle = watchThrottle(task)
	emitter.tombstones = task.Counter("tombstones")
	return startReader(src, emitter, topic), nil
}

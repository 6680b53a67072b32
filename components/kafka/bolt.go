package kafka

import (
	"cmp"
	"math"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

// Bolt writes a record for each tuple. In a topology that takes checkpoints, a consumer that reads only committed
// records sees each once. In any other, a tuple is acked once all in-sync replicas have its record.
type Bolt struct {
	Brokers []string            `json:"brokers" place:"name" doc:"Required. One or more brokers, each as HOST:PORT"`
	Topic   string              `json:"topic" place:"name" doc:"Required. The topic to write to"`
	Key     string              `json:"key,omitempty" doc:"The field that is the record's key, which picks its partition. By default there is no key"`
	Value   string              `json:"value,omitempty" doc:"The field that is the record's value; nil makes a tombstone. By default the value is the whole tuple, as a JSON object"`
	TLS     *tlsconfig.Settings `json:"tls,omitempty" doc:"Connects with TLS, which is off by default. An empty map trusts the system's certificate authorities"`
	SASL    *SASL               `json:"sasl,omitempty" doc:"Authenticates with SASL, which is off by default"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Writes each tuple to a Kafka topic, in transactions if the topology is exactly once. It emits nothing."
}

func (b Bolt) target() target { return target{b.Brokers, b.Topic, b.TLS, b.SASL} }

// Declare implements topology.BoltType.
func (b Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, cmp.Or(setting.CheckOptionalField(inputs, "key", b.Key), setting.CheckOptionalField(inputs, "value", b.Value), b.target().check())
}

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	cluster, err := b.target().load(task)
	if err != nil {
		return nil, err
	}
	if err := cluster.require(task, b.acls(task)); err != nil {
		return nil, err
	}
	to := newDestination(cluster, b.Topic, watchThrottle(task))
	if err := to.watch(task); err != nil {
		return nil, err
	}
	if task.Spec().Checkpoints() {
		return openCommitter(b, task, to)
	}
	return sink.NewAcking(task, newWriter(b, task, to), sink.Options{
		Batch: sink.Limit{Tuples: math.MaxInt, Bytes: 4 << 20},
		Held:  sink.Limit{Tuples: math.MaxInt, Bytes: 8 << 20},
	}), nil
}

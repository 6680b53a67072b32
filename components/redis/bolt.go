package redis

import (
	"cmp"
	"time"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

// Bolt writes each tuple to a hash or a stream, and acks it after the server's reply. It writes at least once,
// in a topology that takes checkpoints too.
type Bolt struct {
	URL      topology.Secret     `json:"url" place:"url" doc:"Required. The server, as redis://user@host:6379/0, rediss://host for TLS, or unix:///path"`
	Password topology.Secret     `json:"password,omitzero" doc:"The password, in place of one in the URL"`
	TLS      *tlsconfig.Settings `json:"tls,omitempty" doc:"Requires TLS, with these files. By default the URL's scheme decides"`
	Hash     string              `json:"hash,omitempty" place:"template" doc:"The key of the hash to set fields in, where {name} stands for a field's value, as in user:{id}. Give this or stream"`
	Stream   string              `json:"stream,omitempty" place:"template" doc:"The key of the stream to add entries to, where {name} stands for a field's value. Give this or hash"`
	Fields   []string            `json:"fields,omitempty" doc:"The fields to write. By default, all"`
	TTL      topology.Duration   `json:"ttl,omitempty" doc:"How long after its last write a hash expires. By default it does not"`
	MaxLen   int64               `json:"max_len,omitempty" doc:"Trims a stream to about this many entries, whether they have been read or not. By default it is not trimmed"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Sets each tuple's fields in a Redis hash, or adds them to a stream as an entry, at least once. It emits nothing."
}

func (b Bolt) server() server { return server{b.URL, b.Password, b.TLS} }

// Declare implements topology.BoltType.
func (b Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, cmp.Or(b.server().check(), b.check(inputs))
}

func (b Bolt) check(inputs []topology.Source) error {
	switch {
	case (b.Hash == "") == (b.Stream == ""):
		return setting.Errorf("hash", "a redis bolt needs either hash or stream: the key to write to")
	case b.TTL != 0 && (b.Hash == "" || time.Duration(b.TTL) < time.Millisecond):
		return setting.Errorf("ttl", "it is for a hash, and must be at least 1ms")
	case b.MaxLen != 0 && (b.Stream == "" || b.MaxLen < 0):
		return setting.Errorf("max_len", "it is for a stream, and must be positive")
	}
	keySetting := "hash"
	if b.Hash == "" {
		keySetting = "stream"
	}
	key, err := parseTemplate(b.Hash + b.Stream)
	if err != nil {
		return setting.Wrap(keySetting, err)
	}
	for _, field := range key.fields {
		err = cmp.Or(err, setting.CheckField(inputs, keySetting, field))
	}
	for _, field := range b.Fields {
		err = cmp.Or(err, setting.CheckField(inputs, "fields", field))
	}
	if err != nil || b.Hash == "" {
		return err
	}
	return setting.CheckOrder(inputs, key.fields)
}

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	key, err := parseTemplate(b.Hash + b.Stream)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	conn, err := b.server().open(task, false)
	if err != nil {
		return nil, err
	}
	w := &writer{settings: b, key: key, conn: conn}
	w.policy = sink.Policy{Now: task.Now, Probe: w.probe}
	// A wrong password shows at once.
	if err := w.connect(); err != nil {
		err = w.outage(err)
		if topology.IsFatal(err) {
			conn.end()
			return nil, err
		}
		task.Report(err)
	}
	return bolt{sink.NewDatabase(task, w), conn}, nil
}

// bolt is one task of a Bolt.
type bolt struct {
	sink.Database[record]
	conn *connection
}

func (b bolt) Close() (err error) {
	b.conn.closeAfter(func() { err = b.Database.Close() })
	return err
}

package redis

import (
	"context"
	"slices"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/sink"
)

// probeKeys are the keys that a probe tries: the last that was written, and those of the latest tuples. The latter
// may be the only ones that the user may write, while they wait behind one that it may not.
type probeKeys struct {
	written string

	mu     sync.Mutex
	latest [64]string
	count  int
}

// arrived may be called during a write.
func (p *probeKeys) arrived(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest[p.count%len(p.latest)] = key
	p.count++
}

func (p *probeKeys) all() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	keys := slices.Clone(p.latest[:min(p.count, len(p.latest))])
	if p.written != "" {
		keys = append(keys, p.written)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// probe sends writes that have a mistake in them. The server checks its state and the user's permissions when it queues
// a command, and finds the mistake only when it runs it.
func (w *writer) probe(context.Context) sink.Evidence {
	var writes []*goredis.Cmd
	err := w.conn.call(func(ctx context.Context) error {
		pipe := w.conn.Pipeline()
		pipe.Do(ctx, "multi")
		for _, key := range w.probeKeys.all() {
			if w.settings.Stream != "" {
				writes = append(writes, pipe.Do(ctx, "xadd", key, "0-0", "field", "value"))
			} else {
				writes = append(writes, pipe.Do(ctx, "hset", key, "field", "value", "field without value"))
			}
		}
		pipe.Do(ctx, "exec")
		_, err := pipe.Exec(ctx)
		return err
	})
	forbidden := isReply(err, "NOPERM")
	if err == nil || forbidden && slices.ContainsFunc(writes, func(write *goredis.Cmd) bool { return write.Val() == "QUEUED" }) {
		return sink.Works
	}
	w.conn.hangUp()
	if forbidden {
		return sink.Unknown
	}
	return sink.Down
}

package redis

import (
	"context"
	"slices"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/sink"
)

// latestKeys has the keys of the latest tuples, which include all that a task holds.
type latestKeys struct {
	mu    sync.Mutex
	ring  [8192]string
	count int
}

// add may be called during a write.
func (l *latestKeys) add(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ring[l.count%len(l.ring)] = key
	l.count++
}

func (l *latestKeys) distinct() []string {
	l.mu.Lock()
	keys := slices.Clone(l.ring[:min(l.count, len(l.ring))])
	l.mu.Unlock()
	slices.Sort(keys)
	return slices.Compact(keys)
}

// probe finds out whether the server would take a write to any key in use. The only such key may be waiting behind one
// that the user may not write. It never answers sink.Unknown, which would let a key's newer value be written first.
func (w *writer) probe(context.Context) sink.Evidence {
	if w.writableKey != "" && w.findWritable([]string{w.writableKey}) || w.findWritable(w.latestKeys.distinct()) {
		return sink.Works
	}
	w.conn.hangUp()
	return sink.Down
}

// findWritable sends writes that have a mistake in them. The server checks its state and the user's permissions when it
// queues a command, and finds the mistake only when it runs it.
func (w *writer) findWritable(keys []string) bool {
	var writes []*goredis.Cmd
	err := w.conn.call(func(ctx context.Context) error {
		pipe := w.conn.Pipeline()
		pipe.Do(ctx, "multi")
		for _, key := range keys {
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
	queued := slices.IndexFunc(writes, func(write *goredis.Cmd) bool { return write.Val() == "QUEUED" })
	if queued < 0 || err != nil && !isReply(err, "NOPERM") {
		return false
	}
	w.writableKey = keys[queued]
	return true
}

package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

const (
	// readCount is the most entries in a reply, and idCount the most ids in a command.
	readCount = 256
	idCount   = 4096
	// longestWait bounds the wait for entries, or for room for them, and so how late an ack is.
	longestWait = 100 * time.Millisecond
	// scanStart is both the start of a scan of pending entries, and what the server returns at its end.
	scanStart = "0-0"
)

// maxKept bounds the finished entries that a task remembers, so as to ack them later. Tests lower it.
var maxKept = 250_000

// consumer makes all of a task's calls to the server, from one goroutine, so that they cannot race.
type consumer struct {
	Spout
	task topology.Task
	conn *connection
	name string
	held pendingEntries
	// batches goes to Next. An empty one says that the stream has nothing more for now.
	batches chan []goredis.XMessage
	// ready waits for room in batches, if it is not nil.
	ready    []goredis.XMessage
	caughtUp bool

	// volatileSince is when the task opened, if it is in a run that does not keep its state.
	volatileSince time.Time
	// leftUpTo is the greatest id among the entries that it has left pending for the next run.
	leftUpTo string

	joined bool
	// ownAfter is how far the consumer has read its own pending entries again, or "" once it has read all.
	ownAfter, reclaimFrom        string
	renewAt, reclaimAt, gaugesAt time.Time
}

func newConsumer(task topology.Task, settings Spout, conn *connection, name string) *consumer {
	c := &consumer{
		Spout: settings, task: task, conn: conn, name: name, reclaimFrom: scanStart, leftUpTo: scanStart,
		held: pendingEntries{touched: map[string]time.Time{}}, batches: make(chan []goredis.XMessage, 2),
	}
	if !task.Durable() {
		c.volatileSince = time.Now()
	}
	return c
}

func (c *consumer) reclaimAfter() time.Duration { return time.Duration(c.ReclaimAfter) }

func (c *consumer) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		err := c.step(ctx, time.Now())
		if err == nil || ctx.Err() != nil {
			failures = 0
			continue
		}
		c.task.Report(c.conn.classify(fmt.Errorf("cannot read the stream %s: %w", c.Stream, err)))
		c.joined = false
		retry.Sleep(ctx, min(retry.Delay(failures), c.reclaimAfter()/4))
		failures++
	}
}

func (c *consumer) step(ctx context.Context, now time.Time) error {
	if !c.joined {
		return c.join(ctx, now)
	}
	if err := c.ack(ctx); err != nil {
		return err
	}
	if err := c.renew(ctx, now); err != nil {
		return err
	}
	if err := c.updateGauges(ctx, now); err != nil {
		return err
	}
	switch {
	case c.ready != nil:
		c.deliver(ctx)
		return nil
	case c.ownAfter != "":
		return c.readOwn(ctx, now)
	case !now.Before(c.reclaimAt):
		return c.reclaim(ctx, now)
	}
	return c.readNew(ctx, now)
}

// join comes first, and after any error. The server may have lost the group, or a reply may have been lost with
// entries in it, which are then pending for this consumer.
func (c *consumer) join(ctx context.Context, now time.Time) error {
	// Looking first lets a user who may not make groups read with one.
	groups, err := c.conn.XInfoGroups(ctx, c.Stream).Result()
	if err != nil && !isReply(err, noSuchKey) {
		return err
	}
	groups = slices.DeleteFunc(groups, func(g goredis.XInfoGroup) bool { return g.Name != c.Group })
	start, err := c.start(ctx, groups)
	if err != nil {
		return err
	}
	if len(groups) == 0 {
		if err := c.conn.XGroupCreateMkStream(ctx, c.Stream, c.Group, start).Err(); err != nil && !isReply(err, "BUSYGROUP") {
			return err
		}
	}
	// An outage leaves every entry idle, so the other tasks get time to renew theirs.
	c.joined, c.ownAfter, c.renewAt = true, c.leftUpTo, now
	if c.conn.worked {
		c.reclaimAt = now.Add(c.reclaimAfter() / 2)
	}
	return nil
}

// start returns the id after which a new group reads. It is fixed for the run, so that a group which is made again skips nothing.
func (c *consumer) start(ctx context.Context, existing []goredis.XInfoGroup) (string, error) {
	if c.Start != "latest" {
		return scanStart, nil
	}
	key := "start of " + c.Stream
	if len(existing) > 0 {
		return c.task.Agree(key, existing[0].LastDeliveredID)
	}
	last, err := c.conn.XRevRangeN(ctx, c.Stream, "+", "-", 1).Result()
	if err != nil {
		return "", err
	}
	return c.task.Agree(key, append(last, goredis.XMessage{ID: scanStart})[0].ID)
}

// ack tells the server of the entries that no later run needs. Those whose effect is in state that could end with
// this process stay pending.
func (c *consumer) ack(ctx context.Context) error {
	finished := c.held.toAck()
	if !c.task.Durable() {
		return c.leavePending(ctx, finished[:max(0, len(finished)-maxKept)])
	}
	for ids := range slices.Chunk(finished, idCount) {
		if err := c.conn.XAck(ctx, c.Stream, c.Group, ids...).Err(); err != nil {
			return err
		}
		c.held.forget(ids)
	}
	return nil
}

// leavePending forgets the oldest finished entries without acking them. It claims them once more, so that their idle
// time starts well after every task of this run opened: see abandonedAfter.
func (c *consumer) leavePending(ctx context.Context, oldest []string) error {
	for ids := range slices.Chunk(oldest, idCount) {
		if err := c.claim(ctx, ids); err != nil {
			return err
		}
		if c.leftUpTo == scanStart {
			c.task.Log().Warn("many entries are in state that this run does not keep, so they stay pending and the next run reads them again; use --state-dir to carry on instead", "stream", c.Stream)
		}
		c.leftUpTo = slices.MaxFunc([]string{c.leftUpTo, slices.MaxFunc(ids, compareIDs)}, compareIDs)
		c.held.forget(ids)
	}
	return nil
}

// compareIDs orders ids as the server does. Each is two numbers with no leading zeros.
func compareIDs(a, b string) int {
	timeA, serialA, _ := strings.Cut(a, "-")
	timeB, serialB, _ := strings.Cut(b, "-")
	return cmp.Or(len(timeA)-len(timeB), cmp.Compare(timeA, timeB), len(serialA)-len(serialB), cmp.Compare(serialA, serialB))
}

// abandonedAfter is how long an entry must have been idle for the task to take it over. A run that does not keep its
// state takes only those from before it began, since later ones may be what its own tasks have left.
func (c *consumer) abandonedAfter() time.Duration {
	if c.volatileSince.IsZero() {
		return c.reclaimAfter()
	}
	return max(c.reclaimAfter(), time.Since(c.volatileSince))
}

func (c *consumer) claim(ctx context.Context, ids []string) error {
	return c.conn.XClaimJustID(ctx, &goredis.XClaimArgs{Stream: c.Stream, Group: c.Group, Consumer: c.name, Messages: ids}).Err()
}

// renew claims the task's own entries again, which restarts their idle time. However slow the topology is, no
// other consumer then takes them for abandoned.
func (c *consumer) renew(ctx context.Context, now time.Time) error {
	if now.Before(c.renewAt) {
		return nil
	}
	for ids := range slices.Chunk(c.held.untouchedSince(now.Add(-c.reclaimAfter()/6)), idCount) {
		if err := c.claim(ctx, ids); err != nil {
			return err
		}
		for _, id := range ids {
			c.held.take(id, now)
		}
	}
	c.renewAt = now.Add(c.reclaimAfter() / 6)
	return nil
}

// updateGauges does so only in the first task, since the status adds up a gauge over the tasks.
func (c *consumer) updateGauges(ctx context.Context, now time.Time) error {
	if c.task.Index() > 0 || now.Before(c.gaugesAt) {
		return nil
	}
	groups, err := c.conn.XInfoGroups(ctx, c.Stream).Result()
	if err != nil {
		return err
	}
	lag, err := c.conn.XLen(ctx, c.Stream).Result()
	if err != nil {
		return err
	}
	for _, group := range groups {
		if group.Name != c.Group {
			continue
		}
		// After deletions the server may not know the lag, or may count entries that are gone.
		if group.Lag >= 0 {
			lag = min(lag, group.Lag)
		}
		c.task.Gauge("lag").Set(float64(lag))
		c.task.Gauge("pending").Set(float64(group.Pending))
	}
	c.gaugesAt = now.Add(time.Second)
	return nil
}

func (c *consumer) deliver(ctx context.Context) {
	select {
	case c.batches <- c.ready:
		c.ready = nil
		c.task.Wake()
	case <-time.After(longestWait):
	case <-ctx.Done():
	}
}

func (c *consumer) read(ctx context.Context, after string) ([]goredis.XMessage, error) {
	streams, err := c.conn.XReadGroup(ctx, &goredis.XReadGroupArgs{
		Group: c.Group, Consumer: c.name, Streams: []string{c.Stream, after}, Count: readCount, Block: longestWait,
	}).Result()
	if err != nil && !errors.Is(err, goredis.Nil) {
		return nil, err
	}
	c.conn.worked = true
	if len(streams) == 0 {
		return nil, nil
	}
	return streams[0].Messages, nil
}

func (c *consumer) readOwn(ctx context.Context, now time.Time) error {
	entries, err := c.read(ctx, c.ownAfter)
	c.ownAfter = ""
	if len(entries) > 0 {
		c.ownAfter = entries[len(entries)-1].ID
	}
	c.task.Counter("reclaimed").Add(int64(c.accept(entries, now)))
	return err
}

func (c *consumer) reclaim(ctx context.Context, now time.Time) error {
	entries, next, gone, err := c.conn.XAutoClaimWithDeleted(ctx, &goredis.XAutoClaimArgs{
		Stream: c.Stream, Group: c.Group, Consumer: c.name, MinIdle: c.abandonedAfter(), Start: c.reclaimFrom, Count: readCount,
	}).Result()
	if err != nil {
		return err
	}
	c.reclaimFrom = next
	if next == scanStart {
		c.reclaimAt = now.Add(c.reclaimAfter() / 4)
	}
	c.task.Counter("reclaimed").Add(int64(c.accept(entries, now)))
	c.task.Counter("trimmed").Add(int64(len(gone)))
	return nil
}

func (c *consumer) readNew(ctx context.Context, now time.Time) error {
	entries, err := c.read(ctx, ">")
	c.accept(entries, now)
	if err == nil && len(entries) == 0 && !c.caughtUp {
		c.ready, c.caughtUp = []goredis.XMessage{}, true
	}
	return err
}

// accept adds the new entries to ready, and returns how many are ready. An entry that was deleted while it was pending
// has no values.
func (c *consumer) accept(entries []goredis.XMessage, now time.Time) int {
	for _, entry := range entries {
		switch {
		case !c.held.take(entry.ID, now):
		case entry.Values == nil:
			c.task.Counter("trimmed").Add(1)
			c.held.finish(entry.ID)
		default:
			c.ready = append(c.ready, entry)
			c.caughtUp = false
		}
	}
	return len(c.ready)
}

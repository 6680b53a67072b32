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
	// A task that has caught up reads at most every readEvery, and pauses for beatenFor if it was woken for an entry which
	// another then got. Otherwise each entry of a trickle would cost the server an audit and a read for every task.
	readEvery, beatenFor = 5 * time.Millisecond, 20 * time.Millisecond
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

	// lastDelivered is the group's last delivered id, as far as the task knows. readAt is when it last got a new entry.
	lastDelivered      string
	readAt, nextReadAt time.Time
	readSinceAudit     bool
	auditing, removing chore
}

func newConsumer(task topology.Task, settings Spout, conn *connection) *consumer {
	c := &consumer{
		Spout: settings, task: task, conn: conn, name: fmt.Sprint(consumerPrefix(task), task.Index()), reclaimFrom: scanStart, leftUpTo: scanStart,
		held: pendingEntries{entries: map[string]pendingEntry{}}, batches: make(chan []goredis.XMessage, 2),
	}
	if !task.Durable() {
		c.volatileSince = time.Now()
	}
	return c
}

func (c *consumer) reclaimAfter() time.Duration { return time.Duration(c.ReclaimAfter) }

func (c *consumer) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		err := c.conn.call(func(call context.Context) error { return c.step(call, time.Now()) })
		if err == nil {
			failures = 0
			continue
		}
		c.conn.hangUp()
		c.held.reconnect()
		c.joined = false
		if ctx.Err() == nil && !errors.Is(err, errClosed) {
			c.task.Report(c.conn.classify(fmt.Errorf("cannot read the stream %s: %w", c.Stream, err)))
		}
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
	// Acks wait for the rereading, so it goes on a little even if the topology takes no entries.
	case c.rereading() && len(c.ready) <= readCount:
		return c.readOwn(ctx, now)
	case c.ready != nil:
		c.deliver(ctx)
		return nil
	case !now.Before(c.reclaimAt):
		return c.reclaim(ctx, now)
	}
	return c.readNew(ctx, now)
}

func (c *consumer) rereading() bool { return c.ownAfter != "" }

// join comes first on each connection. The server may have lost the group, or a reply may have been lost with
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
	c.joined, c.ownAfter, c.renewAt, c.lastDelivered = true, c.leftUpTo, now, scanStart
	if c.conn.worked {
		c.reclaimAt = now.Add(c.reclaimAfter() / 2)
	}
	// This starts a new group's count of reads.
	return c.auditAlone(ctx, now)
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
	end := append(last, goredis.XMessage{ID: scanStart})[0].ID
	start, err := c.task.Agree(key, end)
	// A stream that has lost its end may use those ids again.
	return slices.MinFunc([]string{start, end}, compareIDs), err
}

// ack tells the server of the entries that no later run needs. Those whose effect is in state that could end with
// this process stay pending.
func (c *consumer) ack(ctx context.Context) error {
	left, release := c.held.countDone(), c.sendAck
	if !c.task.Durable() {
		left, release = left-maxKept, c.leavePending
	}
	for left > 0 {
		ids, n := c.held.toAck(min(left, idCount), c.rereading())
		if n == 0 {
			break
		}
		if len(ids) > 0 {
			if err := release(ctx, ids); err != nil {
				return err
			}
		}
		c.held.forget(n)
		left -= n
	}
	return nil
}

// ackLast is ack for a task that is closing, and so cannot leave the rereading for later.
func (c *consumer) ackLast(ctx context.Context) error {
	if c.held.countDone() == 0 {
		return nil
	}
	if !c.joined {
		c.ownAfter = c.leftUpTo
	}
	for {
		if err := c.ack(ctx); err != nil || !c.rereading() || c.held.countDone() == 0 {
			return err
		}
		c.ready = nil
		if err := c.readOwn(ctx, time.Now()); err != nil {
			return err
		}
	}
}

func (c *consumer) sendAck(ctx context.Context, ids []string) error {
	return c.conn.XAck(ctx, c.Stream, c.Group, ids...).Err()
}

// leavePending stands in for the ack of the oldest finished entries. It claims them once more, so that their idle
// time starts well after every task of this run opened: see abandonedAfter.
func (c *consumer) leavePending(ctx context.Context, ids []string) error {
	if err := c.claim(ctx, ids); err != nil {
		return err
	}
	if c.leftUpTo == scanStart {
		c.task.Log().Warn("many entries are in state that this run does not keep, so they stay pending and the next run reads them again; use --state-dir to carry on instead", "stream", c.Stream)
	}
	c.leftUpTo = slices.MaxFunc([]string{c.leftUpTo, slices.MaxFunc(ids, compareIDs)}, compareIDs)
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
	for ids := range slices.Chunk(c.held.renew(now.Add(-c.reclaimAfter()/6), now, c.rereading()), idCount) {
		if err := c.claim(ctx, ids); err != nil {
			return err
		}
	}
	c.renewAt = now.Add(c.reclaimAfter() / 6)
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

// read is built by hand, since the client's own puts a fixed limit on the time of one that may block.
func (c *consumer) read(ctx context.Context, after string, options ...any) *goredis.XStreamSliceCmd {
	command := []any{"xreadgroup", "group", c.Group, c.name, "count", readCount}
	return goredis.NewXStreamSliceCmd(ctx, slices.Concat(command, options, []any{"streams", c.Stream, after})...)
}

func (c *consumer) entriesOf(read *goredis.XStreamSliceCmd) ([]goredis.XMessage, error) {
	streams, err := read.Result()
	if err != nil && !errors.Is(err, goredis.Nil) {
		return nil, err
	}
	c.conn.worked = true
	if len(streams) == 0 {
		return nil, nil
	}
	return streams[0].Messages, nil
}

// fetch sends a read by itself.
func (c *consumer) fetch(ctx context.Context, read *goredis.XStreamSliceCmd) ([]goredis.XMessage, error) {
	read.SetErr(c.conn.Process(ctx, read))
	return c.entriesOf(read)
}

func (c *consumer) readOwn(ctx context.Context, now time.Time) error {
	entries, err := c.fetch(ctx, c.read(ctx, c.ownAfter))
	if err != nil {
		return err
	}
	c.ownAfter = ""
	if len(entries) > 0 {
		c.ownAfter = entries[len(entries)-1].ID
	}
	c.task.Counter("reclaimed").Add(c.accept(entries, now))
	return nil
}

func (c *consumer) reclaim(ctx context.Context, now time.Time) error {
	entries, next, gone, err := c.conn.XAutoClaimWithDeleted(ctx, &goredis.XAutoClaimArgs{
		Stream: c.Stream, Group: c.Group, Consumer: c.name, MinIdle: c.abandonedAfter(), Start: c.reclaimFrom, Count: readCount,
	}).Result()
	if err != nil {
		return err
	}
	c.reclaimFrom = next
	c.task.Counter("reclaimed").Add(c.accept(entries, now))
	c.task.Counter("trimmed").Add(int64(len(slices.DeleteFunc(gone, c.held.has))))
	if next != scanStart {
		return nil
	}
	c.reclaimAt = now.Add(c.reclaimAfter() / 4)
	return c.removeDeadConsumers(ctx, now)
}

func (c *consumer) readNew(ctx context.Context, now time.Time) error {
	entries, err := c.awaitNew(ctx, now)
	c.accept(entries, now)
	switch {
	case len(entries) > 0:
		c.lastDelivered, c.readAt, c.readSinceAudit = entries[len(entries)-1].ID, time.Now(), true
	case err == nil && !c.caughtUp && time.Since(c.readAt) >= longestWait:
		c.ready, c.caughtUp = []goredis.XMessage{}, true
	}
	return err
}

// awaitNew waits outside the group, so that the audit comes between an entry's arrival and the read. A read that was
// blocked would pass over a burst that was trimmed as it came.
func (c *consumer) awaitNew(ctx context.Context, now time.Time) ([]goredis.XMessage, error) {
	if !c.auditing.allowed(now) {
		return c.fetch(ctx, c.read(ctx, ">", "block", longestWait.Milliseconds()))
	}
	retry.Sleep(ctx, time.Until(c.nextReadAt))
	pipe, read := c.conn.Pipeline(), c.read(ctx, ">")
	wait := pipe.Do(ctx, "xread", "count", 1, "block", longestWait.Milliseconds(), "streams", c.Stream, c.lastDelivered)
	audit := c.audit(ctx, pipe)
	_ = pipe.Process(ctx, read) // it only queues the command
	_, _ = pipe.Exec(ctx)       // each command has its error
	refusal := c.reportTrimmed(audit)
	entries, err := c.entriesOf(read)
	switch {
	case err != nil:
		return nil, err
	case wait.Err() == nil && len(entries) == 0:
		c.nextReadAt = time.Now().Add(beatenFor)
	case wait.Err() == nil && len(entries) < readCount:
		c.nextReadAt = time.Now().Add(readEvery)
	case !errors.Is(wait.Err(), goredis.Nil):
		refusal = cmp.Or(refusal, wait.Err())
	}
	return entries, c.excuse(&c.auditing, cannotAudit, refusal, now)
}

// accept adds the new entries to ready, and returns how many those are. An entry that was deleted while it was pending
// has no values.
func (c *consumer) accept(entries []goredis.XMessage, now time.Time) (added int64) {
	for _, entry := range entries {
		switch {
		case !c.held.take(entry, now):
		case entry.Values == nil:
			c.task.Counter("trimmed").Add(1)
			c.held.finish(entry.ID)
		default:
			c.ready = append(c.ready, entry)
			c.caughtUp = false
			added++
		}
	}
	return added
}

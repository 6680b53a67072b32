package redis

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

var (
	//go:embed trimmed.lua
	trimmedScript string
	//go:embed consumers.lua
	consumersScript string
)

// refusedFor is how long a consumer does without a chore that the server has refused.
const refusedFor = time.Minute

// chore is work that reading does not depend on. It needs permissions that a user may lack.
type chore struct{ retryAt time.Time }

func (ch *chore) allowed(now time.Time) bool { return !now.Before(ch.retryAt) }

// excuse puts a chore off if err is the server's refusal of it. It returns any other error.
func (c *consumer) excuse(ch *chore, warning string, err error, now time.Time) error {
	if !isReply(err, "NOPERM", "ERR") || isReply(err, noSuchKey) {
		return err
	}
	if ch.retryAt.IsZero() && c.task.Index() == 0 {
		c.task.Log().Warn(warning+"; the user needs the permissions +@stream and +eval", "stream", c.Stream, "error", err)
	}
	ch.retryAt = now.Add(refusedFor)
	return nil
}

const cannotAudit = "entries that are trimmed unread cannot be reported"

func (c *consumer) audit(ctx context.Context, to goredis.Cmdable) *goredis.Cmd {
	return to.Eval(ctx, trimmedScript, []string{c.Stream}, c.Group, c.readSinceAudit)
}

// auditAlone is for when no read follows.
func (c *consumer) auditAlone(ctx context.Context, now time.Time) error {
	if !c.auditing.allowed(now) {
		return nil
	}
	return c.excuse(&c.auditing, cannotAudit, c.reportTrimmed(c.audit(ctx, c.conn)), now)
}

// reportTrimmed takes the reply to audit.
func (c *consumer) reportTrimmed(audit *goredis.Cmd) error {
	reply, err := audit.Slice()
	if err != nil {
		return err
	}
	if len(reply) != 2 {
		return fmt.Errorf("a script returned %d values in place of 2", len(reply))
	}
	lost, _ := reply[0].(int64)
	c.lastDelivered, _ = reply[1].(string)
	c.readSinceAudit = false
	c.task.Counter("trimmed_unread").Add(lost)
	if lost > 0 {
		c.task.Report(fmt.Errorf("%d entries of the stream %s after %s were trimmed or deleted before the group %s read them; keep the stream longer than the lag",
			lost, c.Stream, c.lastDelivered, c.Group))
	}
	return nil
}

// removeDeadConsumers removes those of tasks that the spout no longer has.
func (c *consumer) removeDeadConsumers(ctx context.Context, now time.Time) error {
	if c.task.Index() > 0 || !c.removing.allowed(now) {
		return nil
	}
	err := c.conn.Eval(ctx, consumersScript, []string{c.Stream}, c.Group, c.reclaimAfter().Milliseconds(), consumerPrefix(c.task), c.task.Count()).Err()
	return c.excuse(&c.removing, "dead consumers cannot be removed", err, now)
}

// updateGauges does so only in the first task, since the status adds up a gauge over the tasks.
func (c *consumer) updateGauges(ctx context.Context, now time.Time) error {
	if c.task.Index() > 0 || now.Before(c.gaugesAt) {
		return nil
	}
	// A topology that is behind reads nothing, and should hear of a loss all the same.
	if c.ready != nil {
		if err := c.auditAlone(ctx, now); err != nil {
			return err
		}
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

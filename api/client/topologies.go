package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
)

// List lists the topologies, ended ones included.
func (c *Client) List(ctx context.Context) (types.List, error) {
	return do[types.List](ctx, c, get("/api/v1/topologies"))
}

// Status describes a topology.
func (c *Client) Status(ctx context.Context, name string) (types.Topology, error) {
	return do[types.Topology](ctx, c, get(topologyPath(name)))
}

// Activate lets a topology's spouts emit again.
func (c *Client) Activate(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/activate"))
}

// Deactivate pauses a topology's spouts.
func (c *Client) Deactivate(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/deactivate"))
}

// Kill ends a topology once its pending records are done, or wait has passed. A nil wait is the message timeout.
func (c *Client) Kill(ctx context.Context, name string, wait *time.Duration) (types.Summary, error) {
	path := topologyPath(name)
	if wait != nil {
		path += fmt.Sprintf("?wait=%dms", wait.Milliseconds())
	}
	return do[types.Summary](ctx, c, change(http.MethodDelete, path))
}

// Rebalance changes a topology's workers, executors or tasks.
func (c *Client) Rebalance(ctx context.Context, name string, r types.Rebalance) (types.Summary, error) {
	return doJSON[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/rebalance"), r)
}

// DeadLetters returns up to limit of a topology's dead letters, after the first offset. Their numbers are json.Numbers.
func (c *Client) DeadLetters(ctx context.Context, name string, offset, limit int) (types.DeadLetters, error) {
	return do[types.DeadLetters](ctx, c, slow(http.MethodGet, fmt.Sprintf("%s/dead-letters?offset=%d&limit=%d", topologyPath(name), offset, limit)))
}

// ReplayDeadLetters has a topology's spouts emit its dead letters again. A finished topology runs again for that.
func (c *Client) ReplayDeadLetters(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/dead-letters/replay"))
}

// DiscardDeadLetters deletes a topology's dead letters.
func (c *Client) DiscardDeadLetters(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodDelete, topologyPath(name)+"/dead-letters"))
}

// outageTimeout is how long Await keeps retrying with a cluster that does not answer.
const outageTimeout = time.Minute

// Await polls a topology until done returns true, and returns its status then.
func (c *Client) Await(ctx context.Context, name string, done func(types.Topology) bool) (types.Topology, error) {
	var last types.Topology
	for polls, heard := 0, time.Now(); ; polls++ {
		t, err := c.Status(ctx, name)
		switch {
		case err == nil && t.Stale:
			last = t
			if time.Since(heard) > outageTimeout {
				return t, &Error{http.StatusServiceUnavailable, fmt.Sprintf("the cluster has had no quorum for %v", outageTimeout)}
			}
		case err == nil:
			last = t
			heard = time.Now()
			if done(t) {
				return t, nil
			}
		case !Unavailable(err) || time.Since(heard) > outageTimeout:
			return last, err
		}
		if !backoff.Sleep(ctx, backoff.Delay(polls/16, 20*time.Millisecond, 250*time.Millisecond)) {
			return last, ctx.Err()
		}
	}
}

// Savepoint replaces the contents of a file with a topology's state and positions.
func (c *Client) Savepoint(ctx context.Context, name string, to *os.File) error {
	return c.download(ctx, topologyPath(name)+"/savepoint", to)
}

// rollbackTimeout is how long AwaitUpdate waits for an old version to run again.
const rollbackTimeout = 30 * time.Second

// UpdateOptions adjust an update. The zero value is fine.
type UpdateOptions struct {
	// DropState lists the components whose state and positions are discarded.
	DropState []string
	// Wait is as for Kill. StartTimeout is how long the new version has to start: a minute if it is nil.
	Wait, StartTimeout *time.Duration
}

func (o UpdateOptions) query() url.Values {
	query := url.Values{"drop_state": o.DropState}
	for key, d := range map[string]*time.Duration{"wait": o.Wait, "start_timeout": o.StartTimeout} {
		if d != nil {
			query.Set(key, d.String())
		}
	}
	return query
}

// Update begins to replace a running topology with that of a spec, such as one from Upload. It keeps the
// name, the state and the positions.
func (c *Client) Update(ctx context.Context, name string, spec []byte, o UpdateOptions) (types.Updating, error) {
	return do[types.Updating](ctx, c, slow(http.MethodPut, topologyPath(name)+"?"+o.query().Encode()).with(spec))
}

// AwaitUpdate returns nil once the new version runs, or the cause once the update has been rolled back. If seen is
// not nil, it is called with each status until then.
func (c *Client) AwaitUpdate(ctx context.Context, u types.Updating, seen func(types.Topology)) error {
	ours := func(t types.Topology) bool { return t.ID == u.ID && t.Update != nil && t.Update.ID == u.Update }
	underWay := time.Now()
	t, err := c.Await(ctx, u.Name, func(t types.Topology) bool {
		switch {
		case !ours(t) || t.Update.State == types.UpdateDone || t.Ended() && !t.Draining:
			return true
		case t.Update.State == types.UpdateUndone:
			return t.Status != types.Rebalancing || time.Since(underWay) > rollbackTimeout
		}
		underWay = time.Now()
		if seen != nil {
			seen(t)
		}
		return false
	})
	switch {
	case err != nil:
		return fmt.Errorf("the update is committed, but checking on its progress failed: %w", err)
	case !ours(t):
		return fmt.Errorf("%s was changed again, so the result of this update is unknown; see `gale status %[1]s`", u.Name)
	case t.Update.State == types.UpdateDone:
		return nil
	case t.Ended():
		return fmt.Errorf("%s was not updated, and has ended as %s: %s", u.Name, t.Status, t.Update.Reason)
	}
	return fmt.Errorf("%s was rolled back to its old version: %s", u.Name, t.Update.Reason)
}

// Resume starts a killed or failed topology from its last checkpoint or positions. A spec that is not nil
// replaces its code, by the rules of an update. The option Wait has no use here.
func (c *Client) Resume(ctx context.Context, name string, spec []byte, o UpdateOptions) (types.Updating, error) {
	return do[types.Updating](ctx, c, slow(http.MethodPost, topologyPath(name)+"/resume?"+o.query().Encode()).with(spec))
}

// AwaitResume returns nil once a resumed topology runs or has finished, or the cause if it fails or is killed first.
// If seen is not nil, it is called with each status until then, and an error from it ends the wait.
func (c *Client) AwaitResume(ctx context.Context, r types.Updating, seen func(types.Topology) error) error {
	var giveUp error
	t, err := c.Await(ctx, r.Name, func(t types.Topology) bool {
		starting := t.Update != nil && t.Update.ID == r.Update && t.Update.State == types.UpdateStarting
		if t.ID != r.ID || t.Status != types.Starting && !starting && !t.Draining {
			return true
		}
		if seen != nil {
			giveUp = seen(t)
		}
		return giveUp != nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("the resume is committed, but checking on its progress failed: %w", err)
	case t.ID != r.ID:
		return fmt.Errorf("%s has ended again, and another topology has taken its name", r.Name)
	case t.Status == types.Failed:
		return fmt.Errorf("%s has failed again, and can still be resumed: %s", r.Name, t.Reason)
	case t.Status == types.Killed:
		return fmt.Errorf("%s was killed again", r.Name)
	}
	return giveUp
}

// Metrics returns a topology's rates and latencies, and how its tasks spend their time. history adds the last few minutes.
func (c *Client) Metrics(ctx context.Context, name string, history bool) (types.Metrics, error) {
	return do[types.Metrics](ctx, c, get(topologyPath(name)+"/metrics?history="+strconv.FormatBool(history)))
}

// LogQuery picks at most Limit lines: the latest, or those that follow the cursor After.
type LogQuery struct {
	Component, After string
	Limit            int
}

// Logs returns lines of a topology's workers.
func (c *Client) Logs(ctx context.Context, name string, q LogQuery) (types.Logs, error) {
	query := url.Values{"component": {q.Component}, "after": {q.After}, "limit": {strconv.Itoa(q.Limit)}}
	return do[types.Logs](ctx, c, get(topologyPath(name)+"/logs?"+query.Encode()))
}

// LogLevel returns the level of a topology's workers. Settings has that of the nodes.
func (c *Client) LogLevel(ctx context.Context, name string) (types.LogLevel, error) {
	return do[types.LogLevel](ctx, c, get(topologyPath(name)+"/log-level"))
}

// SetLogLevel changes the level of a topology's workers, as they run.
func (c *Client) SetLogLevel(ctx context.Context, name, level string) (types.LogLevel, error) {
	return doJSON[types.LogLevel](ctx, c, change(http.MethodPut, topologyPath(name)+"/log-level"), types.LogLevel{Level: level})
}

// Tap waits for a time, and returns up to count of the tuples that a component emitted meanwhile or, if it has no
// streams, that it was given.
func (c *Client) Tap(ctx context.Context, name, component string, count int, wait time.Duration) (types.Tap, error) {
	query := url.Values{"count": {strconv.Itoa(count)}, "wait": {wait.String()}}
	r := get(topologyPath(name) + "/tap/" + url.PathEscape(component) + "?" + query.Encode())
	r.limit += max(wait, 0)
	return do[types.Tap](ctx, c, r)
}

// profileSlack is the time that a node has to answer, on top of the profile's own.
const profileSlack = 15 * time.Second

// Profile returns a pprof profile, of a kind such as "cpu" or "heap". Workers count from 1, in the order of the status.
func (c *Client) Profile(ctx context.Context, name string, worker int, kind string, span time.Duration) (profile []byte, err error) {
	query := url.Values{"worker": {strconv.Itoa(worker)}, "kind": {kind}, "for": {span.String()}}
	_, err = do[struct{}](ctx, c, request{
		method: http.MethodGet, path: topologyPath(name) + "/profile?" + query.Encode(), limit: max(span, 0) + profileSlack,
		save: func(body io.Reader) (err error) {
			profile, err = io.ReadAll(io.LimitReader(body, maxReply))
			return err
		},
	})
	return profile, err
}

// State returns what a bolt keeps for a key, whose fields are each JSON or plain text. Its numbers are
// json.Numbers. A key that has nothing gives an *Error with the status 404.
func (c *Client) State(ctx context.Context, name, bolt string, key ...string) (types.State, error) {
	return do[types.State](ctx, c, slow(http.MethodGet, topologyPath(name)+"/state/"+url.PathEscape(bolt)+"?"+url.Values{"key": key}.Encode()))
}

package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/strictjson"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

const (
	// commitLimit is long enough for an election, or a few.
	commitLimit = 4 * time.Second
	maxWait     = 24 * time.Hour
	// maxDiscarded is how much of an oversized body is read, since a client that is cut off while it
	// writes may never see the reply.
	maxDiscarded = 128 << 20
)

var errLargeBody = failf(http.StatusRequestEntityTooLarge, "the body is too large; the limit is %d bytes, and programs go to PUT /api/v1/blobs", specfile.MaxSize)

// body reads a call's body, of at most the size of a spec.
func (c call) body() ([]byte, error) {
	if c.ContentLength > maxDiscarded {
		return nil, errLargeBody
	}
	data, err := io.ReadAll(io.LimitReader(c.Body, specfile.MaxSize+1))
	if err != nil {
		return nil, failf(http.StatusBadRequest, "cannot read the body: %w", err)
	}
	if len(data) > specfile.MaxSize {
		c.discardBody()
		return nil, errLargeBody
	}
	return data, nil
}

// discardBody reads what is left of a body, up to maxDiscarded.
func (c call) discardBody() {
	_, _ = io.CopyN(io.Discard, c.Body, maxDiscarded) // the answer is the same however that ends
}

// command starts a command that takes effect once, however often this call, or the node, repeats it.
func (c call) command(body []byte) fsm.Command {
	digest := func(parts ...any) string {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
		return hex.EncodeToString(sum[:16])
	}
	key := cmp.Or(c.Header.Get("Idempotency-Key"), rand.Text())
	cmd := fsm.Command{By: c.user.User, Key: digest(c.user.User, key), Digest: digest(c.Method, c.URL.RequestURI(), body)}
	if c.user.Role != auth.RoleAdmin {
		cmd.OnlyOwner = c.user.User
	}
	return cmd
}

var refusalStatus = map[fsm.Refusal]int{
	fsm.NotFound: http.StatusNotFound, fsm.Conflict: http.StatusConflict, fsm.Invalid: http.StatusBadRequest, fsm.Forbidden: http.StatusForbidden,
}

func refusalOf(result fsm.Result) error {
	if result.Refusal == "" {
		return nil
	}
	return failf(refusalStatus[result.Refusal], "%s", result.Error)
}

// apply puts a command through. A refusal is an error.
func (s *server) apply(ctx context.Context, cmd fsm.Command) (fsm.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, commitLimit)
	defer cancel()
	result, err := s.Node.Commit(ctx, cmd)
	if errors.Is(err, consensus.ErrNoQuorum) {
		err = s.noQuorum("the change may still take effect once there is one, so repeat the call with the same Idempotency-Key")
	}
	return result, cmp.Or(err, refusalOf(result))
}

// commit applies a command, and describes the topology that it changed.
func (s *server) commit(c call, name string, cmd fsm.Command) (types.Summary, error) {
	result, err := s.apply(c.Context(), cmd)
	return summaryAfter(name, result), err
}

func summaryAfter(name string, result fsm.Result) types.Summary {
	return types.Summary{Name: name, ID: result.Topology, Status: string(result.Status), Owner: result.Owner, Submitted: result.Submitted, EarlierLetters: result.Letters}
}

// change commits a command about the topology that the call names.
func (s *server) change(c call, cmd fsm.Command) (int, any, error) {
	summary, err := s.commit(c, c.PathValue("name"), cmd)
	return http.StatusOK, summary, err
}

func (s *server) pause(paused bool) handler {
	return func(c call) (int, any, error) {
		cmd := c.command(nil)
		cmd.Pause = &fsm.Pause{Name: c.PathValue("name"), Paused: paused}
		return s.change(c, cmd)
	}
}

func (s *server) changeLetters(discard bool) handler {
	return func(c call) (int, any, error) {
		cmd := c.command(nil)
		cmd.Letters = &fsm.LettersOp{Name: c.PathValue("name"), Discard: discard}
		return s.change(c, cmd)
	}
}

func (s *server) kill(c call) (int, any, error) {
	wait, err := c.wait(nil)
	if err != nil {
		return 0, nil, err
	}
	cmd := c.command(nil)
	cmd.Kill = &fsm.Kill{Name: c.PathValue("name"), Wait: wait}
	return s.change(c, cmd)
}

func (c call) wait(given *topology.Duration) (*topology.Duration, error) {
	return c.duration("wait", given, 0)
}

// flag reads true or false from the query. A name with no value is true.
func (c call) flag(name string, byDefault bool) (bool, error) {
	query := c.URL.Query()
	if !query.Has(name) {
		return byDefault, nil
	}
	set, err := strconv.ParseBool(cmp.Or(query.Get(name), "true"))
	if err != nil {
		return false, failf(http.StatusBadRequest, "%s: %.40q is neither true nor false", name, query.Get(name))
	}
	return set, nil
}

// duration reads a duration or a number of seconds from the query, in place of the one given.
func (c call) duration(name string, given *topology.Duration, least time.Duration) (*topology.Duration, error) {
	if text := c.URL.Query().Get(name); text != "" {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		given = new(topology.Duration)
		if err := given.UnmarshalText([]byte(text)); err != nil {
			return nil, failf(http.StatusBadRequest, "%s: %w", name, err)
		}
	}
	if given != nil && (time.Duration(*given) < least || time.Duration(*given) > maxWait) {
		return nil, failf(http.StatusBadRequest, "%s: %v is out of range; it must be from %v to %v", name, time.Duration(*given), least, maxWait)
	}
	return given, nil
}

func (s *server) rebalance(c call) (int, any, error) {
	body, err := c.body()
	if err != nil {
		return 0, nil, err
	}
	var r types.Rebalance
	if err := strictjson.Unmarshal(body, &r); err != nil && !errors.Is(err, io.EOF) {
		return 0, nil, failf(http.StatusBadRequest, `the body should be like {"workers": 2, "executors": {"count": 8}}: %w`, err)
	}
	r.Wait, err = c.wait(r.Wait)
	if err != nil {
		return 0, nil, err
	}
	cmd := c.command(body)
	cmd.Rebalance = &fsm.Rebalance{Name: c.PathValue("name"), Wait: r.Wait, Workers: r.Workers, Executors: r.Executors, Tasks: r.Tasks}
	return s.change(c, cmd)
}

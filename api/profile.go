package api

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/control"
)

// profileSlack is the time that a worker has to write a profile. With the longest profile it is within callLimit.
const profileSlack = 10 * time.Second

// profile takes the right to change the topology, since it slows a worker and shows its code.
func (s *server) profile(c call) (int, any, error) {
	query := c.URL.Query()
	kind, kinds := cmp.Or(query.Get("kind"), "cpu"), slices.Concat(control.TimedProfiles, control.InstantProfiles)
	if !slices.Contains(kinds, kind) {
		return 0, nil, failf(http.StatusBadRequest, "kind: %.40q is not one of %s", kind, strings.Join(kinds, ", "))
	}
	span, err := time.ParseDuration(cmp.Or(query.Get("for"), types.ProfileTime.String()))
	if err != nil || span <= 0 || span > control.MaxProfileTime {
		return 0, nil, failf(http.StatusBadRequest, "for: %.40q is not a time above 0s and up to %v", query.Get("for"), control.MaxProfileTime)
	}
	place, err := c.number("worker", 1, 1<<31-1)
	if err != nil {
		return 0, nil, err
	}
	_, t, _, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	if c.user.Role != auth.RoleAdmin && (c.user.Role != auth.RoleOperator || c.user.User != t.Owner) {
		return 0, nil, failf(http.StatusForbidden, "a profile needs an admin's token, or an operator's for %s, who owns %s", t.Owner, t.Spec.Name)
	}
	seen := s.Node.Surveyor.Take(c.Context(), t.ID)
	running := slices.DeleteFunc(slices.Clone(t.Workers), func(w fsm.Worker) bool { return seen.PID(t, w) == 0 })
	if len(running) == 0 {
		return 0, nil, failf(http.StatusConflict, "%s has no running worker", t.Spec.Name)
	} else if place < 1 || place > len(running) {
		return 0, nil, failf(http.StatusNotFound, "%s has no worker %d; choose from 1 to %d", t.Spec.Name, place, len(running))
	}
	answer, err := s.Node.Workers.Worker(c.Context(), t, running[place-1], workercall.Request{
		Method: http.MethodGet, Path: fmt.Sprintf("/profile/%s?for=%dns", kind, span), Limit: span + profileSlack,
	})
	if err != nil {
		return 0, nil, failf(http.StatusBadGateway, "worker %d gave no profile: %w", place, err)
	} else if answer.Status != http.StatusOK {
		return 0, nil, failf(answer.Status, "%s", strings.TrimSpace(string(answer.Body)))
	}
	return http.StatusOK, download{"application/octet-stream", func(w io.Writer) error {
		_, err := w.Write(answer.Body)
		return err
	}}, nil
}

package api

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/blob"
)

func (s *server) resume(c call) (int, any, error) {
	body, err := c.body()
	if err != nil {
		return 0, nil, err
	}
	trial, err := c.trial()
	if err != nil {
		return 0, nil, err
	}
	cmd := c.command(body)
	cmd.Resume = &fsm.Resume{Name: c.PathValue("name"), Trial: trial, Drop: c.URL.Query()["drop_state"]}
	if len(bytes.TrimSpace(body)) == 0 {
		err = s.checkProgram(c.Context(), cmd.Resume.Name)
	} else {
		cmd.Resume.Job, err = s.storeJob(c, body)
	}
	if err != nil {
		return 0, nil, err
	}
	result, err := s.apply(c.Context(), cmd)
	return http.StatusOK, types.Updating{Summary: summaryAfter(cmd.Resume.Name, result), Update: result.Update}, err
}

// checkProgram refuses to resume a topology whose program or resources were not kept, as by an older gale.
func (s *server) checkProgram(ctx context.Context, name string) error {
	state, _ := s.read(ctx)
	t := state.Named(name)
	if t == nil || t.Kept || !t.Resumable() {
		return nil
	}
	err := s.Node.Blobs.Confirm(ctx, t.Files())
	if errors.Is(err, blob.ErrMissing) {
		return failf(http.StatusConflict, "the cluster no longer has the program or the resources of %s; give them with `gale resume %[1]s JOB`", name)
	}
	return err
}

// undelivered says which bolts have records that the topology has accepted, and that only a resume can deliver.
func undelivered(t *fsm.Topology) map[string]int {
	if t.Outcome == "" || t.UndeliveredRecords() == 0 {
		return nil
	}
	records := map[string]int{}
	for bolt, u := range t.Checkpoint.Undelivered() {
		records[bolt] = u.Records()
	}
	return records
}

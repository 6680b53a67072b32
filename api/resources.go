package api

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/resources"
	"github.com/galestream/gale/topology"
)

const howToShip = "`gale submit` ships a folder; over the API, upload a tar of it with PUT /api/v1/blobs, and give its SHA-256 as `resources`"

// checkResources makes sure that a spec's resources, if it has any, are a blob that workers can unpack.
func (s *server) checkResources(ctx context.Context, spec *topology.Spec) error {
	if spec.Resources == "" {
		return nil
	}
	if !resources.IsBlob(spec.Resources) {
		return failf(http.StatusBadRequest, "resources: %.200q is a folder, which means nothing to a cluster. %s", spec.Resources, howToShip)
	}
	spec.Resources = strings.ToLower(spec.Resources)
	path, err := s.Node.Blobs.Path(ctx, spec.Resources)
	if errors.Is(err, blob.ErrMissing) {
		return failf(http.StatusBadRequest, "resources: %w; upload it first, with PUT /api/v1/blobs", err)
	} else if err != nil {
		return s.explainBlob(err)
	}
	select {
	case s.describing <- struct{}{}:
		defer func() { <-s.describing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := resources.Check(archive); err != nil {
		return failf(http.StatusBadRequest, "resources: %w", err)
	}
	return nil
}

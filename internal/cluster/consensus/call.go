package consensus

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
)

// maxAnswerSize bounds what one node reads from another in one call.
const maxAnswerSize = 64 << 20

// Call posts to a route on a node's peer port, and returns the body of its reply. Any status but 200 is an error.
func (g *Group) Call(ctx context.Context, peer, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+peer+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := g.port.Client().Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerSize))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered: %s", peer, bytes.TrimSpace(answer))
	}
	return answer, err
}

// Cluster returns the cluster's id, or "" until this node has one.
func (g *Group) Cluster() string { return g.identity.Cluster() }

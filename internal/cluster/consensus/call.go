package consensus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// maxCallSize bounds what one node reads from another in one call.
const maxCallSize = 64 << 20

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
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxCallSize))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered: %s", peer, bytes.TrimSpace(answer))
	}
	return answer, err
}

// CallJSON is like Group.Call, for a route that HandleJSON serves.
func CallJSON[Answer any](ctx context.Context, g Caller, peer, path string, question any) (answer Answer, err error) {
	body, err := json.Marshal(question)
	if err == nil {
		body, err = g.Call(ctx, peer, path, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// Caller is the part of a Group that CallJSON needs.
type Caller interface {
	Call(ctx context.Context, peer, path string, body []byte) ([]byte, error)
}

// HandleJSON serves calls between nodes. A call with no body, which has its question in the URL, gets the zero value.
func HandleJSON[Question, Answer any](answer func(*http.Request, Question) Answer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var question Question
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCallSize)).Decode(&question); err != nil && !errors.Is(err, io.EOF) {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(answer(r, question)) // the caller sees a short answer
	})
}

// HandleNodes adds a peer-port route that only this cluster's nodes can call.
// The pattern is that of http.ServeMux; paths under /consensus/ are taken.
func (g *Group) HandleNodes(pattern string, h http.Handler) { g.port.HandleMembers(pattern, h) }

// HandleWorkers adds a peer-port route that needs no client certificate. The
// handler must authenticate its caller, and bound what it reads.
func (g *Group) HandleWorkers(pattern string, h http.Handler) { g.port.HandleAnyone(pattern, h) }

// PeerClient returns the client for "https://"+member.Peer. It has no overall
// timeout, so each request needs a context with a deadline.
func (g *Group) PeerClient() *http.Client { return g.port.Client() }

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/galestream/gale/cluster/consensus"
)

const (
	processesPath  = "/processes"
	processesLimit = time.Second
)

func (n *Node) answerProcesses() {
	n.Group.HandleNodes("GET "+processesPath, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		running := 0
		for _, sighting := range n.supervisor.Sightings() {
			if sighting.PID != 0 {
				running++
			}
		}
		_ = json.NewEncoder(w).Encode(running) // the asker sees a short answer
	}))
}

// Processes asks a member how many workers it runs, counting those that are dismissed but have yet to exit.
func (n *Node) Processes(ctx context.Context, m consensus.Member) (running int, err error) {
	ctx, cancel := context.WithTimeout(ctx, processesLimit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+m.Peer+processesPath, nil)
	if err != nil {
		return 0, err
	}
	resp, err := n.Group.PeerClient().Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s answered %s", m.Name, resp.Status)
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, 32)).Decode(&running)
	return running, err
}

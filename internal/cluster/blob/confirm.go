package blob

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/control"
)

const confirmPath = "/blobs/confirm"

// serveConfirm answers a list of names with those that are here, which it saves from collection.
func (s *Service) serveConfirm(w http.ResponseWriter, r *http.Request) {
	var names []string
	if err := json.NewDecoder(io.LimitReader(r.Body, control.MaxCallSize)).Decode(&names); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(s.held(names)) // the asker sees a short answer
}

func (s *Service) held(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !namePattern.MatchString(name) || !s.store.touch(name) })
}

func (s *Service) heldBy(ctx context.Context, m consensus.Member, names []string) (held []string, err error) {
	if m.ID == s.group.Self().ID {
		return s.held(names), nil
	}
	body, _ := json.Marshal(names) // strings always encode
	body, err = s.group.Call(ctx, m.Peer, confirmPath, body)
	if err == nil {
		err = json.Unmarshal(body, &held)
	}
	return held, err
}

// Confirm makes sure that blobs which were Put some time ago are still on a majority of the voters, and will
// stay there until the state can refer to them.
func (s *Service) Confirm(ctx context.Context, names []string) error {
	voters := s.voters()
	asking, cancel := context.WithTimeout(ctx, answerLimit/2)
	defer cancel()
	answers := make(chan []string, len(voters))
	for i := 0; i < len(voters) && len(names) > 0; i++ {
		go func() {
			held, _ := s.heldBy(asking, voters[i], names) // a node that does not answer holds none
			answers <- held
		}()
	}
	copies, short := map[string]int{}, slices.Clone(names)
	for i := 0; i < len(voters) && len(short) > 0; i++ {
		for _, name := range <-answers {
			copies[name]++
		}
		short = slices.DeleteFunc(short, func(name string) bool { return copies[name] > len(voters)/2 })
	}
	for _, name := range short {
		if _, err := s.Path(ctx, name); err != nil {
			return err
		}
		if err := s.Spread(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

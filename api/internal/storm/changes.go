package storm

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/strictjson"
)

// Done answers a change that has been committed.
func Done(operation, id string) Object {
	return Object{"topologyOperation": operation, "topologyId": id, "status": "success"}
}

// Failure is the body of an error. Storm's scripts look for the cause in errorMessage, and Gale's in error.
func Failure(err error) Object { return Object{"error": err.Error(), "errorMessage": err.Error()} }

// count is a whole number, which Storm takes in quotes too.
type count int

func (n *count) UnmarshalJSON(data []byte) error {
	value, err := strconv.Atoi(string(bytes.Trim(data, `"`)))
	*n = count(value)
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number", data)
	}
	return nil
}

// Rebalance reads the body of a rebalance, which may be empty.
func Rebalance(body []byte) (r types.Rebalance, err error) {
	if len(bytes.TrimSpace(body)) == 0 {
		return r, nil
	}
	var given struct {
		Options struct {
			Workers   *count           `json:"numWorkers"`
			Executors map[string]count `json:"executors"`
		} `json:"rebalanceOptions"`
		Callback any `json:"callback"`
	}
	if err := strictjson.Unmarshal(body, &given); err != nil {
		return r, fmt.Errorf(`the body should be like {"rebalanceOptions": {"numWorkers": 2, "executors": {"count": 8}}}: %w`, err)
	}
	r.Workers, r.Executors = (*int)(given.Options.Workers), map[string]int{}
	for id, n := range given.Options.Executors {
		r.Executors[id] = int(n)
	}
	return r, nil
}

// Package outage tells what may mend itself from a mistake in the settings.
package outage

import "github.com/galestream/gale/topology"

// OrMistake marks the error of a task that cannot reach what its settings name. A restarted task waits for it,
// and any other fails the topology.
func OrMistake(task topology.Task, err error) error {
	if task.Restarted() {
		return topology.Transient(err)
	}
	return topology.Fatal(err)
}

package control

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/topology"
)

// A node tells a process what it is for through the variable RoleVariable, and exchanges JSON with it
// on the descriptor PipeFD.
const (
	RoleVariable = "GALE_ROLE"
	PipeFD       = 3

	// WorkerRole reads a Boot from the pipe, and runs as a worker.
	WorkerRole = "worker"
	// DescribeRole writes a Description to the pipe, and exits.
	DescribeRole = "describe"
	// DescribeLimit is how long it has for that.
	DescribeLimit = 10 * time.Second
)

// Description is what a program says of its topology. Protocol keeps its place and meaning in every version.
type Description struct {
	Protocol int            `json:"protocol"`
	Spec     *topology.Spec `json:"spec,omitempty"`
	// Error says why the topology is not valid.
	Error string `json:"error,omitempty"`
}

// Environment returns this process's environment for a child with a role, less the cluster's credentials.
func Environment(role string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "GALE_SECRET" || name == "GALE_TOKEN"
	})
	return append(env, RoleVariable+"="+role)
}

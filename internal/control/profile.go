package control

import "time"

// MaxProfileTime bounds how long a worker is watched for one profile.
const MaxProfileTime = 45 * time.Second

// The kinds of profile that a worker gives. It is watched for a time for the timed ones, and gives the others at once.
var (
	TimedProfiles   = []string{"cpu", "mutex", "block"}
	InstantProfiles = []string{"heap", "allocs", "goroutine"}
)

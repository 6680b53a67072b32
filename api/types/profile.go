package types

import "time"

// ProfileTime is how long a worker is watched for a profile, by default.
const ProfileTime = 10 * time.Second

package types

// Updating answers PUT /api/v1/topologies/NAME.
type Updating struct {
	Summary
	// Update is the ID under which Topology.Update tells how it goes.
	Update uint64 `json:"update"`
}

// State answers GET /api/v1/topologies/NAME/state/BOLT with what one key has.
type State struct {
	// Key has a value for each of the key's fields, as they were understood.
	Key []any `json:"key"`
	// Values is by the name of the state. That of a table is an object.
	Values map[string]any `json:"values"`
	// Live says that a running task gave the values, and not the last checkpoint of a topology that has ended.
	Live bool `json:"live"`
}

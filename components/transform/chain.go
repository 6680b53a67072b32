package transform

// Chainable implements topology.Chainable.
func (Extract) Chainable() bool { return true }

// Chainable implements topology.Chainable.
func (Filter) Chainable() bool { return true }

// Chainable implements topology.Chainable.
func (JSON) Chainable() bool { return true }

// Chainable implements topology.Chainable.
func (Map) Chainable() bool { return true }

// Chainable implements topology.Chainable.
func (Route) Chainable() bool { return true }

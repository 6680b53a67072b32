package gateway

import "github.com/galestream/gale/topology"

// unsealed returns a spec as its workers need it. Settings that were sealed under another secret stay so, and
// the worker then says what to do.
func (g *Gateway) unsealed(spec *topology.Spec) *topology.Spec {
	if spec == nil || spec.Sealed() == nil {
		return spec
	}
	spec = spec.Clone()
	for c := range spec.Components() {
		if with, err := g.Keys.Unseal(c.Sealed); err == nil {
			c.With, c.Sealed = with, nil
		}
	}
	return spec
}

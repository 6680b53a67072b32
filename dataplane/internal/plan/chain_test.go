package plan

import (
	"math/rand/v2"
	"testing"

	"github.com/galestream/gale/topology"
)

func TestPartnersArePairsAndAsManyAsPossibleShareAWorker(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		n, workers := 1+random.IntN(8), 1+random.IntN(4)
		var all []topology.Executor
		var placement Placement
		counts := make([][2]int, workers)
		for id := range 2 * n {
			all = append(all, topology.Executor{ID: id})
			placement = append(placement, random.IntN(workers))
			counts[placement[id]][id/n]++
		}
		partners, apart := map[int]bool{}, 0
		for sender := range n {
			partner := placement.Partner(all[:n], all[n:], sender).ID
			partners[partner] = true
			if placement[partner] != placement[sender] {
				apart++
			}
		}
		for _, c := range counts {
			apart -= max(c[0]-c[1], 0)
		}
		if len(partners) != n || apart != 0 {
			t.Fatalf("placed as %v, the partners are %v, and %d too many are in other workers", placement, partners, apart)
		}
	}
}

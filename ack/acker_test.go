package ack

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

type message struct {
	root   Root
	xor    uint64
	failed bool
}

// treeMessages builds a random tree, in which a tuple may have several anchors, and returns the
// message that its spout and each of its tuples would send.
func treeMessages(t *rapid.T, random *rand.Rand, root Root) []message {
	messages := []message{{root: root}}
	for range rapid.IntRange(1, 20).Draw(t, "tuples") {
		tuple := message{root: root, failed: rapid.IntRange(0, 30).Draw(t, "luck") == 30}
		for range rapid.IntRange(1, 3).Draw(t, "anchors") {
			edge := random.Uint64()
			messages[rapid.IntRange(0, len(messages)-1).Draw(t, "anchor")].xor ^= edge
			tuple.xor ^= edge
		}
		messages = append(messages, tuple)
	}
	return messages
}

func TestTreeIsAckedExactlyWhenComplete(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1))
		var all []message
		missing, failed := map[Root]int{}, map[Root]bool{}
		for i := range rapid.IntRange(1, 30).Draw(t, "trees") {
			root := makeRoot(0, i%3, i, 1)
			for _, m := range treeMessages(t, random, root) {
				all = append(all, m)
				missing[root]++
				failed[root] = failed[root] || m.failed
			}
		}
		var acker Acker
		for _, m := range rapid.Permutation(all).Draw(t, "order") {
			missing[m.root]--
			if acked := acker.add(m.root, m.xor, m.failed); acked != (missing[m.root] == 0 && !failed[m.root]) {
				t.Fatalf("acked is %v with %d messages missing", acked, missing[m.root])
			}
		}
		if acker.Len() != 0 {
			t.Fatalf("%d entries are left", acker.Len())
		}
	})
}

func TestAckerAgreesWithAMapAtScale(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var acker Acker
	model := map[Root]uint64{}
	for range 300_000 {
		root, xor := makeRoot(0, random.IntN(4), random.IntN(2000), 1+random.Uint32N(3)), 1+random.Uint64N(3)
		model[root] ^= xor
		if model[root] == 0 {
			delete(model, root)
		}
		if complete := acker.add(root, xor, false); complete != (model[root] == 0) || acker.Len() != len(model) {
			t.Fatalf("complete is %v with value %d; %d entries, want %d", complete, model[root], acker.Len(), len(model))
		}
	}
}

func TestSweepForgetsOnlySilentTrees(t *testing.T) {
	const silent, busy, extended = Root(1), Root(2), Root(3)
	var acker Acker
	for _, root := range []Root{silent, busy, extended} {
		acker.add(root, 1, false)
	}
	acker.Sweep()
	acker.add(busy, 2, false)
	acker.Extend(extended)
	acker.Sweep()
	for root, want := range map[Root]struct {
		xor      uint64
		complete bool
	}{silent: {1, false}, busy: {3, true}, extended: {1, true}} {
		if complete := acker.add(root, want.xor, false); complete != want.complete {
			t.Errorf("root %d: complete is %v", root, complete)
		}
	}
}

func TestRootCarriesItsAddresses(t *testing.T) {
	root := makeRoot(255, 4095, maxRecords, generationMask)
	if root.Acker() != 255 || root.Spout() != 4095 || root.slot() != maxRecords {
		t.Fatalf("got acker %d, spout %d, slot %d", root.Acker(), root.Spout(), root.slot())
	}
}

package ack_test

import (
	"fmt"
	"time"

	"github.com/galestream/gale/ack"
)

// A spout emits a line, from which a bolt makes a word. The tree is complete once each edge has come twice.
func Example() {
	const line, word = 0x5a17, 0xc3e9 // edge ids, which are random
	now := time.Unix(0, 0)
	ledger := ack.NewLedger(ack.Config{Seed: 1, Timeout: 30 * time.Second, MaxAttempts: 5})
	var acker ack.Acker
	notify := func(root ack.Root) {
		ledger.Complete(root, now, func(_ int, id any) { fmt.Println(id, "is acked") })
	}

	root := ledger.Track(0, 0, 0, "line 1", nil, now)
	acker.Ack(root, line, notify)      // The spout has emitted the line.
	acker.Ack(root, line^word, notify) // A bolt is done with it, and has emitted the word.
	fmt.Println(ledger.Unfinished(), "pending")
	acker.Ack(root, word, notify) // The next is done with the word.
	fmt.Println(ledger.Unfinished(), "pending")
	// Output:
	// 1 pending
	// line 1 is acked
	// 0 pending
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/galestream/gale/topology"
)

// ledgerType is a sink whose batches hold its rows. It writes each to a file named for the batch, so a repeat does nothing.
type ledgerType struct{}

func (ledgerType) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}

func (ledgerType) OpenBolt(topology.Task) (topology.Bolt, error) {
	return new(ledger), os.MkdirAll("ledger", 0o700)
}

type entry struct {
	N      int64
	Packed []byte
}

type ledger struct{ entries []entry }

func (l *ledger) Execute(in topology.Tuple, _ topology.Output) error {
	l.entries = append(l.entries, entry{in.Int("n"), []byte(in.Pack())})
	return nil
}

func (l *ledger) Prepare() ([]byte, error) {
	entries := l.entries
	l.entries = nil
	if len(entries) == 0 {
		return nil, nil
	}
	return json.Marshal(entries)
}

// Commit refuses 5, 25, 45, 65 and 85 while the fixture is being made.
func (*ledger) Commit(ctx context.Context, batch topology.Batch) error {
	name := fmt.Sprintf("ledger/%s-%d-%d", batch.Run, batch.Shard, batch.Checkpoint)
	var entries []entry
	if err := json.Unmarshal(batch.Data, &entries); err != nil || exists(name+".jsonl") {
		return err
	}
	var lines []byte
	var refusals []topology.Refusal
	for _, e := range entries {
		if e.N < 100 && e.N%20 == 5 && exists("making") {
			refusals = append(refusals, topology.Refusal{
				Source: "events", Stream: topology.DefaultStream, Fields: []string{"n", "key", "ts"}, Packed: string(e.Packed),
				Cause: errors.New("refused while the fixture is made"),
			})
		} else {
			lines = fmt.Appendf(lines, "{\"n\":%d}\n", e.N)
		}
	}
	if len(refusals) > 0 {
		if err := batch.Refuse(ctx, refusals); err != nil {
			return err
		}
	}
	if err := os.WriteFile(name, lines, 0o600); err != nil {
		return err
	}
	return os.Rename(name, name+".jsonl")
}

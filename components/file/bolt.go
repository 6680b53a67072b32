package file

import (
	"path/filepath"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// Bolt writes each tuple as one JSON object on a line, with its fields in order, to *.jsonl files. In a topology that
// takes checkpoints, each line is written exactly once, and becomes visible when its checkpoint is committed. In any
// other, a tuple is acked once it is on disk, and becomes visible within about a second.
//
// A reader never sees part of a line, because a visible file is never written to: it is replaced, by
// rename, with a longer copy. Names sort in the order in which the files were started.
type Bolt struct {
	// Dir is the folder, which is created if it is missing. The bolt keeps its own files in .gale inside it.
	Dir topology.Path `json:"dir" doc:"Required. The folder, which is created if it is missing."`
	// RollSize and RollAfter say when the next file is started. Where a file must be copied whole to show new lines, as on
	// NFS, it also ends once too much has been copied for it: 32 MiB if neither is set, and otherwise 16 times
	// RollSize, or 512 MiB if that is more.
	RollSize  topology.Size     `json:"roll_size,omitempty" doc:"The most that one file holds, up to 256MiB. 32MiB by default. A file that grows slowly ends sooner if it must be copied whole to show new lines, as on NFS."`
	RollAfter topology.Duration `json:"roll_after,omitempty" doc:"The longest time from a file's first line until the next file is started. 15m by default."`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Writes each tuple as a JSON object on a line, to files that roll by size and by age. It emits nothing."
}

// Declare implements topology.BoltType.
func (b Bolt) Declare([]topology.Source) (topology.Declaration, error) {
	if b.Dir == "" {
		return topology.Declaration{}, setting.Errorf("dir", "a file bolt needs the folder to write to")
	}
	if b.RollSize < 0 || b.RollSize > maxRollSize {
		return topology.Declaration{}, setting.Errorf("roll_size", "give a size of up to 256MiB; a file may be copied whole each time that new lines become visible")
	}
	if b.RollAfter < 0 {
		return topology.Declaration{}, setting.Errorf("roll_after", "give a time above 0, such as 10m")
	}
	return topology.Declaration{}, nil
}

// Chainable implements topology.Chainable.
func (Bolt) Chainable() bool { return true }

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	f, err := openFolder(task, filepath.Clean(string(b.Dir)))
	if err != nil {
		return nil, err
	}
	f.rolling = newRolling(b)
	if task.Spec().Checkpoints() {
		return sink.NewTwoPhase(task, newCommitter(f)), nil
	}
	return newTimedBolt(f), nil
}

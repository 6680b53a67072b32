package manifest

import "slices"

// omitted stands for the segments between a layer's first and last. Those two tell it from every other layer.
const omitted = ""

// Abridged returns a copy that leaves out the middle of each layer that the last checkpoint has too. So what a
// commit adds to the Raft log follows what has changed, and not the size of the state. last may be nil.
func (c Checkpoint) Abridged(last *Checkpoint) Checkpoint {
	known := last.longLayers()
	return c.withSegments(func(segments []string) []string {
		if ends := endsOf(segments); len(segments) > 2 && slices.Equal(known[ends], segments) {
			return []string{ends[0], omitted, ends[1]}
		}
		return segments
	})
}

// Whole undoes Abridged, and reports false if last lacks one of the layers.
func (c Checkpoint) Whole(last *Checkpoint) (whole Checkpoint, ok bool) {
	known, ok := last.longLayers(), true
	whole = c.withSegments(func(segments []string) []string {
		if len(segments) == 3 && segments[1] == omitted {
			segments = known[endsOf(segments)]
			ok = ok && segments != nil
		}
		return segments
	})
	return whole, ok
}

func endsOf(segments []string) (ends [2]string) {
	if len(segments) > 0 {
		ends = [2]string{segments[0], segments[len(segments)-1]}
	}
	return ends
}

func (c *Checkpoint) longLayers() map[[2]string][]string {
	byEnds := map[[2]string][]string{}
	for _, l := range c.layers() {
		if len(l.Segments) > 2 {
			byEnds[endsOf(l.Segments)] = l.Segments
		}
	}
	return byEnds
}

func (c Checkpoint) withSegments(replace func([]string) []string) Checkpoint {
	c.Shards = slices.Clone(c.Shards)
	for i := range c.Shards {
		layers := slices.Clone(c.Shards[i].Layers)
		for j := range layers {
			layers[j].Segments = replace(layers[j].Segments)
		}
		c.Shards[i].Layers = layers
	}
	return c
}

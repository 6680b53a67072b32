package plan

import "slices"

// Pace says how a spout keeps pace in event time with others.
type Pace struct {
	// Clock is the component that finds the spout's times: itself, or one of the TimeBolts. A spout keeps pace by one
	// clock only, since two spouts could otherwise each be ahead of the other.
	Clock *Component
	// Peers lists, in order, the spout executors whose times meet its own in a bolt that works in event time. Its own are
	// among them, and Tasks counts the tasks of them all.
	Peers []int
	Tasks int
	// AnyOrder says that its records all end in bolts whose results depend on their times, and not on their order.
	AnyOrder bool
}

// timeSource is a spout, and a component that finds its times.
type timeSource struct{ spout, clock *Component }

// setPaces needs the Feeds.
func (p *Plan) setPaces() {
	for _, bolt := range p.Components {
		if !bolt.worksInEventTime() {
			continue
		}
		var group []*Component
		for _, source := range p.timeSources(bolt) {
			if source.spout.Pace == nil {
				source.spout.Pace = &Pace{Clock: source.clock, AnyOrder: p.takeAnyOrder(source.spout)}
			}
			if source.spout.Pace.Clock == source.clock {
				group = append(group, source.spout)
			}
		}
		for _, spout := range group {
			for _, peer := range group {
				spout.Pace.add(peer)
			}
		}
	}
}

// worksInEventTime reports whether a bolt may keep state until a watermark frees it. A program's own bolt does not
// declare its timers.
func (c *Component) worksInEventTime() bool {
	return c.ReadsTime && c.Declared.Stateful && (c.Declared.NeedsEventTime || c.Type == "")
}

// takeAnyOrder reports whether every path from a spout reaches a bolt that needs event time, before any sink or other
// bolt with state. Those may keep the first or the last record of a key.
func (p *Plan) takeAnyOrder(spout *Component) bool {
	reached := []*Component{spout}
	for i := 0; i < len(reached); i++ {
		for _, c := range p.Components {
			switch {
			case c.Reads[reached[i].ID] == nil, c.Declared.NeedsEventTime, slices.Contains(reached, c):
			case c.Declared.Stateful, !c.HasReaders:
				return false
			default:
				reached = append(reached, c)
			}
		}
	}
	return true
}

// timeSources returns those that the watermark of a bolt's input follows.
func (p *Plan) timeSources(bolt *Component) (sources []timeSource) {
	reached := []*Component{bolt}
	for i := 0; i < len(reached); i++ {
		for _, c := range p.Components {
			if reached[i].Reads[c.ID] == nil || slices.Contains(reached, c) {
				continue
			}
			if c.EventTime == nil {
				reached = append(reached, c)
				continue
			}
			for _, spout := range p.Components {
				if spout.IsSpout() && (spout == c || slices.Contains(spout.Feeds, slices.Index(p.TimeBolts, c))) {
					sources = append(sources, timeSource{spout, c})
				}
			}
		}
	}
	return sources
}

func (p *Pace) add(spout *Component) {
	if slices.Contains(p.Peers, spout.Executors[0].ID) {
		return
	}
	for _, e := range spout.Executors {
		p.Peers = append(p.Peers, e.ID)
	}
	slices.Sort(p.Peers)
	p.Tasks += spout.TaskCount()
}

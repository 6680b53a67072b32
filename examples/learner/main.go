// Command learner trains a perceptron on one stream, and meanwhile answers the queries of another.
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"

	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	seed := flag.Uint64("seed", 1, "the seed of the generated points")
	points := flag.Int("points", 10_000, "how many to generate")
	flag.Parse()
	job.Main(build(*seed, *points))
}

func build(seed uint64, points int) *topology.Builder {
	b := topology.New("learner")
	b.Spout("points", generate(seed, points)).Stream("train", "point", "label").Stream("query", "point")
	// Every task learns from all the examples, and they share the queries.
	b.Bolt("model", openModel).Parallelism(2).Stream("answer", "point", "label").
		Read(topology.Input{From: "points", Stream: "train", Grouping: topology.All}).
		Read(topology.Input{From: "points", Stream: "query"})
	b.Bolt("score", openScore).Read(topology.Input{From: "model", Stream: "answer"})
	return b
}

// point travels as one value. Only exported fields are sent.
type point struct{ X, Y float64 }

// truth is the rule that the model has to find.
func (p point) truth() bool { return p.Y > 0.5*p.X+0.2 }

// generate makes a spout of random points, of which every fifth is a query.
func generate(seed uint64, points int) func(topology.Task) (topology.Spout, error) {
	return func(topology.Task) (topology.Spout, error) {
		random, n := rand.New(rand.NewPCG(seed, 0)), 0
		return topology.SpoutFunc(func(out topology.Output) error {
			n++
			if n > points {
				return topology.ErrEnd
			}
			p := point{random.NormFloat64(), random.NormFloat64()}
			if n%5 == 0 {
				out.Stream("query").Emit(p)
			} else {
				out.Stream("train").Emit(p, p.truth())
			}
			return nil
		}), nil
	}
}

type model struct {
	x, y, bias  float64
	corrections *topology.Counter
}

func openModel(task topology.Task) (topology.Bolt, error) {
	return &model{corrections: task.Counter("corrections")}, nil
}

func (m *model) Execute(in topology.Tuple, out topology.Output) error {
	var p point
	if err := in.Decode("point", &p); err != nil {
		return err
	}
	guess := m.x*p.X+m.y*p.Y+m.bias > 0
	switch {
	case in.Stream() == "query":
		out.Stream("answer").Emit(p, guess)
	case guess != in.Bool("label"):
		step := 1.0
		if guess {
			step = -1
		}
		m.x, m.y, m.bias = m.x+step*p.X, m.y+step*p.Y, m.bias+step
		m.corrections.Add(1)
	}
	return nil
}

type score struct {
	right, all int
	accuracy   *topology.Gauge
}

func openScore(task topology.Task) (topology.Bolt, error) {
	return &score{accuracy: task.Gauge("accuracy")}, nil
}

func (s *score) Execute(in topology.Tuple, _ topology.Output) error {
	var p point
	if err := in.Decode("point", &p); err != nil {
		return err
	}
	s.all++
	if in.Bool("label") == p.truth() {
		s.right++
	}
	s.accuracy.Set(float64(s.right) / float64(s.all))
	return nil
}

func (s *score) Finish(topology.Output) error {
	_, err := fmt.Printf("%d of %d answers were right\n", s.right, s.all)
	return err
}

package main

import "github.com/galestream/gale/bench/internal/rig"

// side is one of two things whose speeds are compared.
type side struct {
	// title names its row, and unit is the format of a speed.
	title, unit string
	speed       func() (float64, error)
}

// comparison measures a subject and a baseline once in each round.
type comparison struct {
	baseline, subject side
	// shareTitle and shareUnit are for the row that has the subject's speed as a percentage of the baseline's.
	shareTitle, shareUnit string
	minShare              float64
	// alternate has them take turns to go first, so that a drift in the machine's speed favours neither.
	alternate bool
	// warmUpRounds come first, and are not recorded.
	warmUpRounds int
}

func (b *bench) compare(c comparison) error {
	sides := [2]side{c.baseline, c.subject}
	var speeds [2][]float64
	var shares []float64
	for round := range c.warmUpRounds + b.Rounds {
		order := []int{0, 1}
		if c.alternate && round%2 == 1 {
			order = []int{1, 0}
		}
		for _, i := range order {
			speed, err := sides[i].speed()
			if err != nil {
				return err
			}
			rig.Logf("round %d: %s: "+sides[i].unit, round+1, sides[i].title, speed)
			speeds[i] = append(speeds[i], speed)
		}
		shares = append(shares, 100*speeds[1][round]/speeds[0][round])
	}
	for i, s := range sides {
		b.Record(s.title, s.unit, speeds[i][c.warmUpRounds:], rig.Target{})
	}
	b.Record(c.shareTitle, c.shareUnit, shares[c.warmUpRounds:], rig.Target{AtLeast: c.minShare})
	return nil
}

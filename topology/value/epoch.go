package value

import (
	"cmp"
	"fmt"
	"time"
)

// A number with no unit is milliseconds, unless it gives a time from 1990 to 2100 in another unit. As milliseconds,
// such seconds would be in the first weeks of 1970, and such microseconds after the year 20000.
const (
	plausibleFrom = 631152000
	plausibleTo   = 4102444800
)

// Milliseconds from 1976 to 2286 are no such time in another unit, and do not spell a date, so they need no check.
const (
	plainFrom = 2101e8
	plainTo   = 1e13
)

// IsPlainMillis reports whether a number is sure to be read as so many milliseconds since 1970, unless a unit or a
// layout says otherwise. It lets a caller do without a TimeParser for most times.
func IsPlainMillis(n uint64) bool { return n >= plainFrom && n < plainTo }

var otherUnits = [...]struct {
	name, word string
	perSecond  float64
}{{"s", "seconds", 1}, {"us", "microseconds", 1e6}, {"ns", "nanoseconds", 1e9}}

// sinceEpoch reads a number as the time since 1970, rounded down to a nanosecond.
func (p *TimeParser) sinceEpoch(number Scalar) (time.Time, error) {
	if p.unit == 0 {
		if ms := number.bits.lo; number.kind == KindInt && !number.negative && IsPlainMillis(ms) {
			return time.UnixMilli(int64(ms)).In(p.location()), nil
		}
		if err := checkMillis(number); err != nil {
			return time.Time{}, err
		}
	}
	if n, ok := number.number().Int(); ok && number.kind == KindInt {
		unit := int64(cmp.Or(p.unit, time.Millisecond))
		if perSecond := int64(time.Second) / unit; n/perSecond < maxSeconds && n/perSecond > -maxSeconds {
			return time.Unix(n/perSecond, n%perSecond*unit).In(p.location()), nil
		}
	}
	d, ok := number.Decimal()
	nanos, err := d.Mul(NewDecimal(int64(cmp.Or(p.unit, time.Millisecond)), 0))
	if err == nil && nanos.exponent != 0 {
		nanos, err = nanos.Round(0, Floor)
	}
	whole, fraction := nanos.coefficient.divide(1e9)
	if !ok || err != nil || nanos.exponent != 0 || whole.hi > 0 || whole.lo >= maxSeconds {
		return time.Time{}, fmt.Errorf("%w; check its unit", errYear)
	}
	sign := int64(nanos.Sign())
	return time.Unix(sign*int64(whole.lo), sign*int64(fraction)).In(p.location()), nil
}

func checkMillis(number Scalar) error {
	f, _ := number.Float()
	for _, unit := range otherUnits {
		if f >= plausibleFrom*unit.perSecond && f < plausibleTo*unit.perSecond {
			return fmt.Errorf(`looks like %s since 1970, but a number with no unit is milliseconds; set unit: %s in event_time, or read it with date(x, %q)`, unit.word, unit.name, unit.name)
		}
	}
	if f >= 1900e8 && f < plainFrom || f >= plainTo {
		return checkNotDate(number)
	}
	return nil
}

// checkNotDate refuses digits that spell a date, such as 20300131.
func checkNotDate(number Scalar) error {
	const full = "20060102150405"
	digits := string(number.Append(nil))
	layout := full[:min(len(digits), len(full))]
	if t, err := time.Parse(layout, digits); err == nil && t.Year() >= 1900 && t.Year() <= 2100 {
		return fmt.Errorf(`looks like a date, but a number with no unit is milliseconds since 1970; set format: %q or unit: ms in event_time, or read it with date(x, %q)`, layout, layout)
	}
	return nil
}

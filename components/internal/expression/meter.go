package expression

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology/value"
)

const (
	// maxSteps bounds one evaluation. It counts work and not time, so a record's fate does not depend on the load.
	maxSteps     = 5_000_000
	bytesPerStep = 16
	// Arithmetic on a decimal that is very long, large or small may need big integers.
	stepsPerLongDecimal = 20
	maxShortExponent    = 18
	// maxGrowth bounds the bytes and items that one evaluation makes.
	maxGrowth = 8 << 20
)

var (
	errTooCostly = fmt.Errorf("the evaluation takes more than %d steps", maxSteps)
	errTooMuch   = errors.New("memory budget exceeded")
	errTooDeep   = fmt.Errorf("a value nests more than %d lists and maps", jsonrow.MaxDepth)
)

// meter counts the steps of an evaluation, and what it has made.
type meter struct{ steps, growth int }

func (m *meter) grow(size int) error {
	m.growth += size
	if m.growth >= maxGrowth {
		return errTooMuch
	}
	return nil
}

func (m *meter) spend(steps int) error {
	if steps > maxSteps-m.steps {
		return errTooCostly
	}
	m.steps += steps
	return nil
}

func (m *meter) chargeAll(values []any) error {
	for _, item := range values {
		if err := m.charge(item, 0); err != nil {
			return err
		}
	}
	return nil
}

// chargeValue is charge with no boxing.
func (m *meter) chargeValue(v *Value) error {
	switch v.scalar.Kind() {
	case value.KindText:
		text, _ := v.scalar.Text()
		return m.spend(len(text) / bytesPerStep)
	case value.KindDecimal:
		d, _ := v.scalar.Decimal()
		return m.spend(stepsOf(d))
	case value.KindOther:
		return m.charge(v.boxed, 0)
	}
	return nil
}

// isFree reports true for the commonest of the values that chargeValue charges nothing for.
func (v *Value) isFree() bool {
	text, isText := v.scalar.Text()
	return v.scalar.Kind() <= value.KindInt || isText && len(text) < bytesPerStep
}

func stepsOf(d value.Decimal) int {
	if _, high, _, exponent := d.Parts(); high > 0 || max(exponent, -exponent) > maxShortExponent {
		return stepsPerLongDecimal
	}
	return 0
}

// charge spends the steps that it takes to go through a value. That can be far more than it took to build, since a list
// may hold another many times over.
func (m *meter) charge(item any, depth int) error {
	switch v := item.(type) {
	case nil, bool, int, float64, time.Time, time.Duration:
		return nil
	case value.Decimal:
		return m.spend(stepsOf(v))
	case string:
		return m.spend(len(v) / bytesPerStep)
	case []byte:
		return m.spend(len(v) / bytesPerStep)
	}
	v := reflect.ValueOf(item)
	if v.Kind() == reflect.Func {
		return errors.New("a method must be called, with ()")
	}
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array && v.Kind() != reflect.Map {
		return nil
	}
	if depth == jsonrow.MaxDepth {
		return errTooDeep
	}
	err := m.spend(v.Len())
	if v.Kind() == reflect.Map {
		for entry := v.MapRange(); err == nil && entry.Next(); {
			err = m.charge(entry.Key().Interface(), depth+1)
			if err == nil {
				err = m.charge(entry.Value().Interface(), depth+1)
			}
		}
		return err
	}
	for i := 0; err == nil && i < v.Len(); i++ {
		err = m.charge(v.Index(i).Interface(), depth+1)
	}
	return err
}

// metered makes each argument of a function cost its size.
func (e *Expression) metered(f function) function {
	return func(args ...any) (any, error) {
		if err := e.meter.chargeAll(args); err != nil {
			return nil, err
		}
		return f(args...)
	}
}

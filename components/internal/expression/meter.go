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
)

var (
	errTooCostly = fmt.Errorf("the evaluation takes more than %d steps", maxSteps)
	errTooDeep   = fmt.Errorf("a value nests more than %d lists and maps", jsonrow.MaxDepth)
)

// meter counts the steps of an evaluation.
type meter struct{ steps int }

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

// charge spends the steps that it takes to go through a value. That can be far more than it took to build, since a list
// may hold another many times over.
func (m *meter) charge(item any, depth int) error {
	switch v := item.(type) {
	case nil, bool, int, float64, time.Time, time.Duration:
		return nil
	case value.Decimal:
		if _, high, _, exponent := v.Parts(); high > 0 || max(exponent, -exponent) > maxShortExponent {
			return m.spend(stepsPerLongDecimal)
		}
		return nil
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

// step passes on the result of one turn of a loop, whose cost is its second argument.
func (e *Expression) step(args ...any) (any, error) { return args[0], e.meter.spend(args[1].(int)) }

// measured passes on the argument of len, which has to go through text but not through a list.
func (e *Expression) measured(args ...any) (any, error) {
	text, _ := args[0].(string)
	return args[0], e.meter.spend(len(text) / bytesPerStep)
}

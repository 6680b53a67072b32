package web

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// recordChecker finds the posted records that could not be emitted, while their caller can still be told.
type recordChecker struct {
	// decoder is nil for Text.
	decoder *jsonrow.Decoder
	// eventTime is the spout's, or nil. timeField is the index of its field.
	eventTime *topology.EventTime
	timeField int
	times     *value.TimeParser
}

func newRecordChecker(task topology.Task, in Ingest) (c recordChecker, err error) {
	c.decoder, err = in.Format.decoder(task, in.Fields, in.Types)
	e := task.Spec().Component(task.Component()).EventTime
	if err != nil || e == nil {
		return c, err
	}
	c.eventTime, c.timeField = e, slices.Index(in.Fields, e.Field)
	c.times, err = e.Parser(task.Now)
	return c, err
}

func (c *recordChecker) check(record []byte) error {
	if c.decoder == nil {
		return nil
	}
	err := c.decoder.Parse(record)
	if err != nil || c.eventTime == nil {
		return err
	}
	// As in an emit: with no unit, format or zone, only a number must be a time.
	at := c.decoder.Scalar(c.timeField)
	if c.eventTime.Converts() {
		_, err = value.Converter{Type: value.TypeTime, Times: c.times}.Convert(at)
	} else if _, isNumber := at.Number(); isNumber {
		_, err = c.times.Parse(at)
	}
	if err != nil {
		return fmt.Errorf("the event time in field %q: %w", c.eventTime.Field, err)
	}
	return nil
}

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/galestream/gale/topology"
)

const flushEvery = 100 * time.Millisecond

// paced emits each line when it is due, or as soon after as it is allowed to, and logs that time beside the time of the
// ack, in microseconds. A tuple's id is its place in the repeated text.
type paced struct {
	task           topology.Task
	all            []string
	next, rate     int
	start, flushed time.Time
	alarm          *time.Timer
	file           *os.File
	log            *bufio.Writer
}

func openPaced(t topology.Task, all []string, s shape) (topology.Spout, error) {
	file, err := os.Create(filepath.Join(s.latencies, strconv.Itoa(t.Index())+".latencies"))
	if err != nil {
		return nil, topology.Fatal(err)
	}
	return &paced{task: t, all: all, next: t.Index(), rate: s.rate, alarm: time.AfterFunc(0, t.Wake), file: file, log: bufio.NewWriter(file)}, nil
}

func (p *paced) due(id int) time.Time {
	return p.start.Add(time.Duration(id*1e6/p.rate) * time.Microsecond)
}

func (p *paced) Next(out topology.Output) error {
	if p.start.IsZero() {
		p.start = time.Now()
	}
	if wait := time.Until(p.due(p.next)); wait > 0 {
		p.alarm.Reset(wait)
		return nil
	}
	out.WithID(p.next).Row().String(p.all[p.next%len(p.all)]).Emit()
	p.next += p.task.Count()
	return nil
}

func (p *paced) Ack(id any) {
	now := time.Now()
	_, err := fmt.Fprintln(p.log, p.due(id.(int)).UnixMicro(), now.UnixMicro())
	if now.Sub(p.flushed) > flushEvery {
		p.flushed, err = now, p.log.Flush()
	}
	if err != nil {
		p.task.Report(topology.Fatal(err))
	}
}

func (p *paced) Close() error {
	p.alarm.Stop()
	return errors.Join(p.log.Flush(), p.file.Close())
}

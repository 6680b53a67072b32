package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/memory"
	"github.com/galestream/gale/topology"
)

// DebugVariable makes a Foreground run print each emit, when it is set to anything but 0.
const DebugVariable = "GALE_DEBUG"

// StateDirVariable gives a Foreground run its Options.StateDir, and DropStateVariable its DropState, with spaces between the ids.
const (
	StateDirVariable  = "GALE_STATE_DIR"
	DropStateVariable = "GALE_DROP_STATE"
)

// DeadLetterDirVariable gives a Foreground run its Options.DeadLetterDir. By default that is the state folder, or else
// gale-dead-letters in the working directory or, if that cannot be written to, the folder for temporary files.
const DeadLetterDirVariable = "GALE_DEAD_LETTER_DIR"

// IngestPortVariable gives the loopback port on which a Foreground run takes records for its http spouts. By
// default it picks a free one.
const IngestPortVariable = "GALE_INGEST_PORT"

// DeadLettersError is what Foreground returns for a run that ended well, but made dead letters.
type DeadLettersError struct {
	Count int
	// Path is the file that has them.
	Path string
}

func (e *DeadLettersError) Error() string {
	if e.Count == 1 {
		return "1 dead letter is in " + e.Path
	}
	return fmt.Sprintf("%d dead letters are in %s", e.Count, e.Path)
}

// ExitStatus is the status with which the process is to exit.
func (*DeadLettersError) ExitStatus() int { return 3 }

func deadLetterDir() string {
	if dir := cmp.Or(os.Getenv(DeadLetterDirVariable), os.Getenv(StateDirVariable)); dir != "" {
		return dir
	}
	if unix.Access(".", unix.W_OK) != nil {
		return os.TempDir()
	}
	// In the working directory itself, a spout that reads *.jsonl would take the letters for input.
	return "gale-dead-letters"
}

// Foreground runs a topology as the whole purpose of a process, logging to standard error. The first
// SIGINT or SIGTERM finishes what is pending, and the second stops at once. Dead letters go to a file.
func Foreground(t *topology.Topology) error {
	if v := os.Getenv(DebugVariable); v != "" && v != "0" {
		t = &topology.Topology{Spec: t.Spec.Clone(), Code: t.Code}
		t.Spec.Config.Debug = true
	}
	memory.LimitHeadroom()
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	var endpoints []string
	for c := range t.Spec.Components() {
		for _, e := range c.Declared.Endpoints {
			if e.Kind == types.IngestEndpoint {
				endpoints = append(endpoints, e.Name)
			} else {
				log.Warn("nothing can call this in a local run; submit the topology to a cluster, such as that of `gale dev`", e.Kind, e.Name)
			}
		}
	}
	var listener net.Listener
	if len(endpoints) > 0 {
		var err error
		listener, err = listenForIngest()
		if err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	options := Options{
		Log: log, StateDir: os.Getenv(StateDirVariable), DropState: strings.Fields(os.Getenv(DropStateVariable)),
		DeadLetterDir: deadLetterDir(),
	}
	if listener != nil && options.StateDir == "" && t.Spec.Stateful() {
		log.Warn("posted records that are only in state, such as open windows, end with this run; use --state-dir to keep them")
	}
	r := Start(ctx, t, options)
	if listener != nil {
		defer r.serveIngest(listener, endpoints, log)()
	}
	go func() {
		for _, act := range []func(){
			func() { log.Info("finishing what is pending; signal again to stop at once"); r.drain() },
			func() { cancel(errors.New("stopped with records still pending")) },
		} {
			select {
			case <-signals:
				act()
			case <-ctx.Done():
			}
		}
	}()
	<-r.done
	if r.result.Dead == 0 {
		return r.err
	}
	letters := &DeadLettersError{Count: r.result.Dead, Path: r.result.DeadLetterFile}
	if r.err != nil {
		return fmt.Errorf("%w; %s", r.err, letters.Error())
	}
	return letters
}

// serveIngest serves Ingest, and logs how to call the named endpoints. The token is that of GALE_TOKEN, or else
// one that it makes for this run and logs.
func (r *Running) serveIngest(listener net.Listener, names []string, log *slog.Logger) (stop func()) {
	given := os.Getenv("GALE_TOKEN")
	token := cmp.Or(given, rand.Text())
	for _, name := range names {
		how := []any{"url", "http://" + listener.Addr().String() + types.IngestPath + name}
		if _, endpoint := r.spec.Serving(types.IngestEndpoint, name); !endpoint.Public && given == "" {
			how = append(how, "token", token)
		}
		log.Info("taking records", how...)
	}
	server := &http.Server{Handler: r.Ingest(token), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it fails only by being closed
	return func() {
		// The last callers have yet to be told of their acks.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // Close ends what is left
		server.Close()
	}
}

func listenForIngest() (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", cmp.Or(os.Getenv(IngestPortVariable), "0")))
	if err != nil {
		return nil, fmt.Errorf("open the port that %s gives: %w", IngestPortVariable, err)
	}
	return listener, nil
}

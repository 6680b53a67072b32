package inspect

import (
	"net/http"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
)

// profiling is held during a timed profile, whose switches belong to the whole process.
var profiling sync.Mutex

// ServeProfile answers a call for a profile. It does without net/http/pprof, whose mere import would put profiles, with no token, on the
// default mux of every job that serves one.
func ServeProfile(out http.ResponseWriter, r *http.Request) {
	kind := r.PathValue("kind")
	if slices.Contains(control.InstantProfiles, kind) {
		runtime.GC()                           // The heap's numbers are those of the last collection.
		_ = pprof.Lookup(kind).WriteTo(out, 0) // it fails only if the caller has gone
		return
	}
	span, err := time.ParseDuration(r.FormValue("for"))
	if err != nil || !slices.Contains(control.TimedProfiles, kind) {
		http.Error(out, "the worker has no such profile", http.StatusBadRequest)
		return
	}
	if !profiling.TryLock() {
		http.Error(out, "the worker is being profiled already", http.StatusConflict)
		return
	}
	defer profiling.Unlock()
	switch kind {
	case "cpu":
		if err := pprof.StartCPUProfile(out); err != nil {
			http.Error(out, err.Error(), http.StatusConflict)
			return
		}
		defer pprof.StopCPUProfile()
	case "mutex":
		defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	case "block":
		runtime.SetBlockProfileRate(int(10 * time.Microsecond))
		defer runtime.SetBlockProfileRate(0)
	}
	backoff.Sleep(r.Context(), min(span, control.MaxProfileTime))
	if kind != "cpu" {
		_ = pprof.Lookup(kind).WriteTo(out, 0) // as above
	}
}

package fsm

import (
	"testing"

	"github.com/galestream/gale/internal/control"
)

func (r *replica) storeLetters(name string, b control.StoreLetters) Result {
	job := r.State().Named(name)
	b.Epoch = job.Epoch
	return r.from(job, job.Workers[0], control.Request{StoreLetters: &b})
}

func TestTheStoreIsBoundedInBytesAndRefusesBeforeABlobIsWritten(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	id := r.bringUp("job").ID
	r.storeLetters("job", control.StoreLetters{Batch: control.LetterBatch{Blob: "large", Key: "key", Source: "in", Count: 10, Bytes: MaxLetterBytes}})
	more := control.StoreLetters{Batch: control.LetterBatch{Blob: "more", Source: "in", Count: 1, Bytes: 1}}
	wantRefusal(t, r.storeLetters("job", more), Conflict, "is full")
	result, _ := r.State().PrecheckLetters(id, &control.StoreLetters{})
	wantRefusal(t, result, Conflict, "is full")
	if result.Code != control.LettersFull {
		t.Errorf("the code is %q", result.Code)
	}
	if result, answered := r.State().PrecheckLetters(id, &control.StoreLetters{Batch: control.LetterBatch{Key: "key"}}); !answered || result.Refusal != "" {
		t.Fatalf("a repeat got %+v", result)
	}
	// What a replay gives back is taken, and only once.
	r.do(Command{Letters: &LettersOp{Name: "job"}})
	more.Replaces = &control.Replayed{Blob: "large", Left: 6}
	r.storeLetters("job", more)
	r.storeLetters("job", more)
	if job := r.State().Named("job"); job.DeadLetters() != 7 || job.Replay != (Replay{Total: 10, Removed: 4, Returned: 1}) {
		t.Fatalf("got %+v and %+v", job.Letters, job.Replay)
	}
}

func TestWhatASinkRefusesAgainAfterItsReplayIsNotStoredAgain(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	job := r.bringUp("job")
	refuse := func(key, blob string) {
		r.storeLetters("job", control.StoreLetters{Batch: control.LetterBatch{Blob: blob, Key: key, Source: "in", Count: 1, AtBolt: true}})
	}
	for _, key := range []string{"a", "b", "c"} {
		refuse(key, key)
	}
	r.do(Command{MergeLetters: &MergeLetters{Topology: job.ID, Blobs: []string{"a", "b"}, Into: []control.LetterBatch{{Blob: "ab", Source: "in", Count: 2, AtBolt: true}}}})
	r.do(Command{Letters: &LettersOp{Name: "job"}})
	request := commit(job, 1, "state")
	request.Commit.Replayed = []string{"ab", "c"}
	r.from(job, job.Workers[0], request)
	for _, key := range []string{"a", "b", "c", "new"} {
		refuse(key, key+" later")
	}
	if letters := r.State().Named("job").Letters; len(letters) != 1 || letters[0].Key != "new" {
		t.Fatalf("got %+v", letters)
	}
}

func TestAReplayLetsCheckpointsIntoAFullStoreOnlySoFar(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	job := r.bringUp("job")
	add := func(id uint64, blob string) Result {
		request := commit(job, id, blob)
		request.Commit.Letters = []control.LetterBatch{{Blob: blob, Source: "in", Count: 1, AtBolt: true, Bytes: MaxLetterBytes}}
		return r.from(job, job.Workers[0], request)
	}
	add(1, "one")
	wantRefusal(t, add(2, "two"), Conflict, "is full")
	r.do(Command{Letters: &LettersOp{Name: "job"}})
	if result := add(2, "two"); result.Refusal != "" {
		t.Fatal(result.Error)
	}
	wantRefusal(t, add(3, "three"), Conflict, "is full")
}

func TestTheReplayOfAKilledTopologyNamesResume(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	r.bringUp("job")
	r.storeLetters("job", control.StoreLetters{Batch: control.LetterBatch{Blob: "one", Source: "in", Count: 1}})
	r.do(Command{Kill: &Kill{Name: "job"}})
	wantRefusal(t, r.do(Command{Letters: &LettersOp{Name: "job"}}), Conflict, "`gale resume job`")
}

func TestASurvivorHasALetterOnceThoughItWasMergedAfterItsVersion(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	id := r.bringUp("job").ID
	for _, blob := range []string{"one", "two", "lost", "four"} {
		r.storeLetters("job", control.StoreLetters{Batch: control.LetterBatch{Blob: blob, Source: "in", Count: 1}})
	}
	merge := MergeLetters{Topology: id, Blobs: []string{"one", "two"}, Into: []control.LetterBatch{{Blob: "both", Source: "in", Count: 2}}}
	if result := r.do(Command{MergeLetters: &merge}); result.Refusal != "" {
		t.Fatal(result.Error)
	}
	if _, got := r.survive("one", "two", "both", "four"); got.DeadLetters() != 3 {
		t.Errorf("got %+v", got.Letters)
	}
}

func TestAMatchAcrossTwoFingerprintsDoesNotCount(t *testing.T) {
	l := Letters{Merged: []byte("....abcdefgh....")}
	if hasFingerprint(l.Merged, []byte("abcdefgh")) {
		t.Error("it counted")
	}
	l.Merged = append(l.Merged, "abcdefgh"...)
	if !hasFingerprint(l.Merged, []byte("abcdefgh")) {
		t.Error("it hid a later match")
	}
}

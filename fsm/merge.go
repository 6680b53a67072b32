package fsm

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/galestream/gale/internal/control"
)

// MergeLetters merges batches in a topology's dead-letter store, and changes no letter.
type MergeLetters struct {
	Topology string `json:"topology" since:"2"`
	// Sizes has the sizes of blobs whose batches were stored without one.
	Sizes map[string]int64 `json:"sizes,omitempty" since:"2"`
	// Blobs names batches that are next to each other, and Into has all their letters in one batch of each kind.
	Blobs []string              `json:"blobs,omitempty" since:"2"`
	Into  []control.LetterBatch `json:"into,omitempty" since:"2"`
}

// mergeLetters is refused if the batches have changed since they were read, or are being replayed.
func (c change) mergeLetters(m MergeLetters) Result {
	stale := refuse(Conflict, "the dead letters have changed since they were read")
	t := c.edit(m.Topology)
	if t == nil {
		return stale
	}
	letters := slices.Clone(t.Letters)
	for i := range letters {
		letters[i].Bytes = cmp.Or(letters[i].Bytes, m.Sizes[letters[i].Blob])
	}
	if len(m.Blobs) > 0 {
		from := slices.IndexFunc(letters, func(l Letters) bool { return l.Blob == m.Blobs[0] })
		to := from + len(m.Blobs)
		if from < 0 || to > len(letters) || !m.replaces(letters[from:to]) {
			return stale
		}
		letters = slices.Replace(letters, from, to, c.merged(t, letters[from:to], m.Into)...)
		pruneFingerprints(letters)
	}
	t.Letters = letters
	return Result{}
}

func (m MergeLetters) replaces(batches []Letters) bool {
	balance := map[control.LetterKind]int{}
	for i, l := range batches {
		if l.Blob != m.Blobs[i] || l.Replaying || l.Run != batches[0].Run {
			return false
		}
		balance[l.Kind()] += l.Count
	}
	for _, batch := range m.Into {
		if balance[batch.Kind()] != batch.Count {
			return false
		}
		delete(balance, batch.Kind())
	}
	return len(balance) == 0
}

func (c change) merged(t *Topology, batches []Letters, into []control.LetterBatch) (merged []Letters) {
	for _, batch := range into {
		m := Letters{LetterBatch: batch, Run: batches[0].Run, Group: c.Index}
		for _, l := range batches {
			if l.Kind() != batch.Kind() {
				continue
			}
			m.First, m.Last = cmp.Or(m.First, l.First), max(m.Last, l.Last)
			m.Merged = append(m.Merged, l.Merged...)
			if l.Key != "" {
				m.Merged = append(m.Merged, fingerprint(l.Key)...)
			}
			// A spout sends a batch again if it got no answer, and a backup may bring a batch that has no Run.
			if l.Run == "" || l.Group == 0 && !t.Spec.Checkpoints() {
				m.Merged = append(m.Merged, fingerprint(l.Blob)...)
			}
		}
		merged = append(merged, m)
	}
	return merged
}

const (
	fingerprintSize = 8
	// maxFingerprints covers the key and the blob of every batch of a full store.
	maxFingerprints = 2 * MaxLetterBatches
)

func fingerprint(keyOrBlob string) []byte {
	sum := sha256.Sum256([]byte(keyOrBlob))
	return sum[:fingerprintSize]
}

// pruneFingerprints keeps the latest maxFingerprints.
func pruneFingerprints(letters []Letters) {
	room := maxFingerprints * fingerprintSize
	for i, l := range slices.Backward(letters) {
		if len(l.Merged) > room {
			letters[i].Merged = append([]byte(nil), l.Merged[len(l.Merged)-room:]...)
		}
		room -= len(letters[i].Merged)
	}
}

// hasBatch reports whether a batch with the same key or blob has been stored, and is still here or was recently replayed.
func (t *Topology) hasBatch(batch control.LetterBatch) bool {
	key, blob := fingerprint(batch.Key), fingerprint(batch.Blob)
	for _, l := range t.Letters {
		if l.Blob == batch.Blob || batch.Key != "" && l.Key == batch.Key {
			return true
		}
		if hasFingerprint(l.Merged, key) || hasFingerprint(l.Merged, blob) {
			return true
		}
	}
	return hasFingerprint(t.ReplayedKeys, key)
}

// hasFingerprint searches with bytes.Index, which is much faster than comparing thousands of fingerprints one by one.
func hasFingerprint(among, fingerprint []byte) bool {
	for rest := among; ; {
		at := bytes.Index(rest, fingerprint)
		if at < 0 || at%fingerprintSize == 0 {
			return at >= 0
		}
		// That match straddles two fingerprints.
		rest = rest[at-at%fingerprintSize+fingerprintSize:]
	}
}

// letterIndex tells whether the letters of a batch are among some others, however those have been merged.
type letterIndex struct {
	fingerprints map[string]bool
	merged       []Letters
}

func newLetterIndex(letters []Letters) letterIndex {
	index := letterIndex{fingerprints: map[string]bool{}}
	for _, l := range letters {
		index.fingerprints[string(fingerprint(l.Blob))] = true
		for merged := range slices.Chunk(l.Merged, fingerprintSize) {
			index.fingerprints[string(merged)] = true
		}
		if l.Group != 0 {
			index.merged = append(index.merged, l)
		}
	}
	return index
}

func (index letterIndex) has(l Letters) bool {
	return index.fingerprints[string(fingerprint(l.Blob))] || l.First != 0 && slices.ContainsFunc(index.merged, func(m Letters) bool {
		return m.Run == l.Run && m.Kind() == l.Kind() && m.First <= l.First && l.Last <= m.Last
	})
}

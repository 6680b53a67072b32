package backup

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

const program = "the bytes of a program"

func archiveOf(t *testing.T, stop *fsm.Stop) []byte {
	spec := &topology.Spec{Name: "job", Workers: 1, Spouts: []topology.Component{{ID: "in", Parallelism: 1, Declared: topology.Fields("n")}}}
	name, path := hashOf([]byte(program)), filepath.Join(t.TempDir(), "blob")
	b := Backup{Taken: time.Unix(1e9, 0).UTC(), Topologies: []*fsm.Topology{{Job: fsm.Job{ID: "job-1", Spec: spec, Program: name}, Stop: stop}}}
	var archive bytes.Buffer
	if err := errors.Join(os.WriteFile(path, []byte(program), 0o600), b.Write(&archive, map[string]string{name: path})); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func soundArchive(t *testing.T) []byte { return archiveOf(t, nil) }

func read(archive []byte) (b *Backup, blobs string, err error) {
	var kept strings.Builder
	b, err = Read(bytes.NewReader(archive), func(_ string, blob io.Reader) error {
		_, err := io.Copy(&kept, blob)
		return err
	})
	return b, kept.String(), err
}

// A change to tar's padding, or to the case of a key in the manifest, is no damage.
func TestNoFlipOrCutChangesWhatIsRead(t *testing.T) {
	sound := soundArchive(t)
	want, blobs, err := read(sound)
	if err != nil || blobs != program || want.Topologies[0].ID != "job-1" {
		t.Fatalf("got %+v, %q and %v", want, blobs, err)
	}
	for i := range sound {
		flipped := bytes.Clone(sound)
		flipped[i] ^= 1 << (i % 8)
		for _, archive := range [][]byte{flipped, sound[:i]} {
			if got, blobs, err := read(archive); !errors.Is(err, ErrUnusable) && (blobs != program || !reflect.DeepEqual(got, want)) {
				t.Fatalf("spoiled at byte %d, it gives %+v, %q and %v", i, got, blobs, err)
			}
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for want, archive := range map[string][]byte{
		"upgrade":                 bytes.Replace(soundArchive(t), []byte(`"format":2`), []byte(`"format":3`), 1),
		"not from `gale backup`":  []byte("a shopping list"),
		"topology 1 is malformed": archiveOf(t, new(fsm.Stop)),
	} {
		if _, _, err := read(archive); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	full := errors.New("the disk is full")
	if _, err := Read(bytes.NewReader(soundArchive(t)), func(string, io.Reader) error { return full }); !errors.Is(err, full) || errors.Is(err, ErrUnusable) {
		t.Errorf("a failure to keep a blob gave %v", err)
	}
}

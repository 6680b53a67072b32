package bounded

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/base64"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/topology"
)

// MaxFiles is the number of files that one spout can read.
const MaxFiles = 10_000

// maxListSize is the most that Task.Agree takes, less room for the key.
const maxListSize = 1<<20 - 64

// A stored list starts with stripedPrefix if it is striped, or with apartPrefix if its division is stored apart. Neither is
// base64, so a program that does not know one refuses the list.
const stripedPrefix, apartPrefix = "v2 ", "v3 "

// inputList is the files of a run.
type inputList struct {
	inputs []input
	division
	// apart says that the tasks agree on the division once they have the list.
	apart bool
}

// input is a file as it was when the run began.
type input struct {
	Path string
	Size int64
	// Whole marks a file that can only be read from its start: one that is gzipped or not UTF-8, or whose records can
	// span lines. skimmed marks one of the last sort that is cut into pieces even so. Its tasks skim what lies between theirs.
	Whole, skimmed bool
	Fingerprint    fingerprint

	// The rest is set only by Renew. Unread takes the place of the whole file if Resumed is set.
	Resumed bool
	Unread  []span
	// Lines is how much of a Whole file has been read, in the unit of piece.offset.
	Lines    int64
	Identity identity
}

// span is the lines that start within a range of bytes.
type span struct{ From, To int64 }

// spans returns what is to be read of the file.
func (in input) spans() []span {
	if in.Resumed {
		return in.Unread
	}
	return []span{{0, in.Size}}
}

// listKeys returns the keys under which the files are agreed on. The second is used if the first has none.
func listKeys(id string) (first, later string) { return "files " + id, "later files " + id }

// agreeOnList returns the files, and how they are divided.
func agreeOnList(task topology.Task, id, pattern string, records *record.Reader) (inputList, error) {
	proposal := proposeDivision(task, records)
	list, err := agreeOnInputs(task, id, pattern, records.Charset(), proposal)
	if err != nil || !list.apart {
		return list, err
	}
	agreed, err := task.Agree(divisionKey(id), proposal.String())
	if err != nil {
		return list, err
	}
	list.division, err = parseDivision(agreed)
	return list, topology.Fatal(unreadableList(pattern, err))
}

// agreeOnInputs returns the files that the first task to look found. A task that finds none makes an empty
// proposal, since an earlier task may have found some.
func agreeOnInputs(task topology.Task, id, pattern string, charset disk.Charset, d division) (inputList, error) {
	first, later := listKeys(id)
	if task.Agreed(first) {
		// This spares the task the hashing.
		agreed, err := task.Agree(first, "")
		if err != nil {
			return inputList{}, err
		}
		if agreed != "" {
			return storedInputs(agreed, pattern)
		}
	}
	proposal := ""
	found, listErr := listInputs(pattern, charset)
	list := inputList{inputs: found, division: d}
	total := list.size()
	list.apart = slices.ContainsFunc(found, func(in input) bool { return d.shares(in, total) })
	if listErr == nil {
		proposal, listErr = encodeInputs(list)
	}
	if len(proposal) > maxListSize {
		proposal = ""
		listErr = fmt.Errorf("the names of the %d files of %s take more than %d bytes, which is the limit; divide them among several spouts", len(found), pattern, maxListSize)
	}
	agreed, err := task.Agree(first, proposal)
	if err == nil && agreed == "" && (listErr == nil || task.Agreed(later)) {
		// The task that found none has failed. The files may have come since, before an update or a resume.
		agreed, err = task.Agree(later, proposal)
	}
	switch {
	case err != nil:
		return inputList{}, err
	case agreed == "" && errors.Is(listErr, fs.ErrNotExist) && task.Spec().Workers > 1:
		return inputList{}, topology.Fatal(fmt.Errorf("%w; on several machines %s", listErr, disk.MustBeShared))
	case agreed == "":
		return inputList{}, topology.Fatal(listErr)
	case agreed == proposal:
		return list, nil
	}
	return storedInputs(agreed, pattern)
}

func storedInputs(agreed, pattern string) (inputList, error) {
	list, err := decodeInputs(agreed)
	return list, topology.Fatal(unreadableList(pattern, err))
}

func unreadableList(pattern string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the stored list of the files of %s cannot be read: %w", pattern, cause)
}

func listInputs(pattern string, charset disk.Charset) ([]input, error) {
	inputs, err := findInputs(pattern)
	if err != nil {
		return nil, err
	}
	var total int64
	for _, in := range inputs {
		total += in.Size
	}
	var opener disk.Opener
	for i, in := range inputs {
		inputs[i], err = inspect(&opener, in.Path, charset, sampleSize(in.Size, total, len(inputs)))
		if err != nil {
			return nil, disk.CannotRead(in.Path, err)
		}
	}
	return inputs, nil
}

// findInputs sets only the paths and sizes.
func findInputs(pattern string) ([]input, error) {
	if disk.IsLiteral(pattern) {
		info, err := disk.Stat(pattern)
		if err != nil {
			return nil, err
		}
		return []input{{Path: pattern, Size: info.Size()}}, nil
	}
	matches, unreadable, err := disk.Glob(pattern)
	if err := cmp.Or(err, unreadable.Err()); err != nil {
		return nil, err
	}
	inputs := make([]input, 0, min(len(matches), MaxFiles))
	for _, path := range matches {
		info, err := disk.Stat(path)
		switch {
		case errors.Is(err, disk.ErrFolder):
			continue
		case err != nil:
			return nil, err
		case len(inputs) == MaxFiles:
			return nil, fmt.Errorf("%s matches more than %d files, which is the limit; join them, or divide them among several spouts", pattern, MaxFiles)
		}
		inputs = append(inputs, input{Path: path, Size: info.Size()})
	}
	if len(inputs) == 0 {
		return nil, fmt.Errorf("nothing matches %s: %w", pattern, fs.ErrNotExist)
	}
	return inputs, nil
}

// inspect learns everything from one handle, so that it all describes one file.
func inspect(opener *disk.Opener, path string, charset disk.Charset, sampleSize int64) (input, error) {
	file, err := opener.Open(path)
	if err != nil {
		return input{}, err
	}
	defer file.Close()
	s, err := statusOf(file)
	if err != nil {
		return input{}, err
	}
	encoding, err := disk.EncodingOf(path, file, charset)
	if err != nil {
		return input{}, err
	}
	p, err := takeFingerprint(file, s, s.size, sampleSize)
	return input{Path: path, Size: s.size, Whole: !encoding.IsPlain(), Fingerprint: p}, err
}

// compressors are pooled because each takes a megabyte, and every task needs one as it opens.
var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	return w
}}

// encodeInputs compresses the list, whose paths mostly repeat each other.
func encodeInputs(list inputList) (string, error) {
	var packed bytes.Buffer
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	if err := errors.Join(gob.NewEncoder(w).Encode(list.inputs), w.Close()); err != nil {
		return "", err
	}
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	switch {
	case list.apart:
		text = apartPrefix + text
	case list.striped:
		text = stripedPrefix + text
	}
	return text, nil
}

func decodeInputs(packed string) (list inputList, err error) {
	packed, list.apart = strings.CutPrefix(packed, apartPrefix)
	packed, list.striped = strings.CutPrefix(packed, stripedPrefix)
	err = gob.NewDecoder(flate.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))).Decode(&list.inputs)
	for _, in := range list.inputs {
		if v := in.Fingerprint.Version; v > fingerprintVersion {
			return list, fmt.Errorf("it has version %d, and this program reads up to %d", v, fingerprintVersion)
		}
	}
	return list, err
}

package file

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/base64"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/galestream/gale/topology"
)

// MaxFiles is the number of files that one spout can read.
const MaxFiles = 10_000

// maxListSize is the most that Task.Agree takes, less room for the key.
const maxListSize = 1<<20 - 64

const mustBeShared = "the folder must be shared by all nodes, at the same path"

// input is a file as it was when the run began.
type input struct {
	Path string
	Size int64
	// Whole marks a file that can only be read from its start: one that is gzipped or UTF-16.
	Whole bool
}

// inputID is in the name of all that is stored about a pattern, so that none of it is applied to another
// after an update.
func inputID(pattern string) string {
	sum := sha256.Sum256([]byte(filepath.Clean(pattern)))
	return hex.EncodeToString(sum[:6])
}

// agreeOnInputs returns the files that the first task to look found, once it has checked that this task
// sees them too. A task that finds none makes an empty proposal, since an earlier task may have found some.
func agreeOnInputs(task topology.Task, pattern string) ([]input, error) {
	proposal := ""
	found, listErr := listInputs(pattern)
	if listErr == nil {
		proposal, listErr = packInputs(pattern, found)
	}
	agreed, err := task.Agree("files "+inputID(pattern), proposal)
	if err == nil && agreed == "" && listErr == nil {
		// The task that found none has failed. If it was that of an update, the files may have come since.
		agreed, err = task.Agree("later files "+inputID(pattern), proposal)
	}
	switch {
	case err != nil:
		return nil, err
	case agreed == "" && errors.Is(listErr, fs.ErrNotExist) && task.Spec().Workers > 1:
		return nil, topology.Fatal(fmt.Errorf("%w; on several machines %s", listErr, mustBeShared))
	case agreed == "":
		return nil, topology.Fatal(listErr)
	case agreed == proposal:
		return found, nil
	}
	inputs, err := unpackInputs(agreed)
	if err != nil {
		return nil, topology.Fatal(fmt.Errorf("the stored list of the files of %s is damaged: %w", pattern, err))
	}
	for _, want := range inputs {
		got, err := inspect(want.Path)
		if err == nil && got.Size < want.Size {
			err = fmt.Errorf("%s has %d bytes, but had %d", want.Path, got.Size, want.Size)
		}
		if err != nil {
			return nil, topology.Fatal(fmt.Errorf("this task does not see the files that the run began with: %w; %s, and the files must stay until the run ends", err, mustBeShared))
		}
	}
	return inputs, nil
}

func listInputs(pattern string) ([]input, error) {
	if _, err := os.Lstat(pattern); err == nil || !strings.ContainsAny(pattern, `*?[\`) {
		in, err := inspect(pattern)
		return []input{in}, err
	}
	matches, err := filepath.Glob(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s is neither a file nor a valid pattern: %w", pattern, err)
	}
	var inputs []input
	for _, path := range matches {
		if isHidden(path) && !isHidden(pattern) {
			continue
		}
		in, err := inspect(path)
		switch {
		case errors.Is(err, errFolder):
			continue
		case err != nil:
			return nil, err
		case len(inputs) == MaxFiles:
			return nil, fmt.Errorf("%s matches more than %d files, which is the limit; join them, or divide them among several spouts", pattern, MaxFiles)
		}
		inputs = append(inputs, in)
	}
	if len(inputs) == 0 {
		return nil, fmt.Errorf("nothing matches %s: %w", pattern, fs.ErrNotExist)
	}
	return inputs, nil
}

func isHidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

var errFolder = errors.New("is a folder")

// inspect also proves that the file can be read.
func inspect(path string) (input, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return input{}, cannotRead(path, err)
	case info.IsDir():
		return input{}, fmt.Errorf("%s %w; to read the files in it, write %s", path, errFolder, filepath.Join(path, "*"))
	case !info.Mode().IsRegular():
		return input{}, fmt.Errorf("%s is a pipe, socket or device; only regular files can be read", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return input{}, cannotRead(path, err)
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 2))
	if err != nil {
		return input{}, cannotRead(path, err)
	}
	return input{Path: path, Size: info.Size(), Whole: isGzipped(path) || isUTF16(head)}, nil
}

func isGzipped(path string) bool { return strings.EqualFold(filepath.Ext(path), ".gz") }

func cannotRead(path string, err error) error {
	if cause := (*fs.PathError)(nil); errors.As(err, &cause) {
		err = cause.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

// packInputs compresses the list, whose paths mostly repeat each other.
func packInputs(pattern string, inputs []input) (string, error) {
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, flate.BestSpeed)
	if err != nil {
		return "", err
	}
	if err := errors.Join(gob.NewEncoder(w).Encode(inputs), w.Close()); err != nil {
		return "", err
	}
	if base64.StdEncoding.EncodedLen(packed.Len()) > maxListSize {
		return "", fmt.Errorf("the names of the %d files of %s take more than %d bytes, which is the limit; divide them among several spouts", len(inputs), pattern, maxListSize)
	}
	return base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}

func unpackInputs(packed string) ([]input, error) {
	var inputs []input
	err := gob.NewDecoder(flate.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))).Decode(&inputs)
	return inputs, err
}

package bounded

import (
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	fingerprintVersion = 1

	// sampleBudget is the largest input that is hashed in full as a run begins. Of a larger one, up to twice as much is
	// hashed, or endsSize of each file if that is more.
	sampleBudget = 32 << 20
	// endsSize is the smallest sample: half at each end of a file. Larger ones are spread in blocks of blockSize or more.
	endsSize, blockSize = 16 << 10, 256 << 10
	// clockTick is the coarsest precision of a file system's times. A change within it may leave them as they were.
	clockTick = 2 * time.Second
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fingerprint recognises the content that a file had when the run began, on any machine and however much is appended.
// It is a stored format.
type fingerprint struct {
	// Version is 0 in a list that was stored without fingerprints.
	Version int
	// Sample is the hash of SampleSize bytes, and Ends that of endsSize.
	SampleSize   int64
	Sample, Ends uint32
	Modified     int64
	// Status is the hash of the file's status, or 0. A file that still has that status need not be hashed.
	Status uint32
}

// status changes whenever a file does. Machines may differ on it.
type status struct {
	inode                   uint64
	size, modified, changed int64
}

func statusOf(file *os.File) (status, error) {
	var s unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &s)
	return status{s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano()}, err
}

func (s status) hash() uint32 { return crc32.Checksum(fmt.Append(nil, s), castagnoli) }

// sampleSize is a file's part of sampleBudget: an equal one, or one by size if that is more.
func sampleSize(size, totalSize int64, files int) int64 {
	if totalSize <= sampleBudget {
		return sampleBudget
	}
	return max(endsSize, sampleBudget/int64(files), size/(totalSize/sampleBudget+1))
}

// takeFingerprint covers the first size bytes of a file that has a status.
func takeFingerprint(file *os.File, s status, size, sampleSize int64) (p fingerprint, err error) {
	p = fingerprint{Version: fingerprintVersion, SampleSize: sampleSize, Modified: s.modified}
	p.trust(s)
	p.Ends, err = hashSample(file, size, endsSize)
	if err != nil || size <= endsSize {
		p.Sample = p.Ends
		return p, err
	}
	p.Sample, err = hashSample(file, size, sampleSize)
	return p, err
}

// hashSample hashes evenly spread blocks of a file's first size bytes, among them the first and the last.
func hashSample(file *os.File, size, sampleSize int64) (sum uint32, err error) {
	if size <= sampleSize {
		return extendHash(0, file, 0, size)
	}
	blocks := max(2, sampleSize/blockSize)
	length := sampleSize / blocks
	for i := int64(0); i < blocks && err == nil; i++ {
		from := (size - length) * i / (blocks - 1)
		sum, err = extendHash(sum, file, from, from+length)
	}
	return sum, err
}

// hashBuffers are pooled because an input may have thousands of small files.
var hashBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// extendHash adds a range of a file's bytes to a hash.
func extendHash(sum uint32, file *os.File, from, to int64) (uint32, error) {
	buffer := hashBuffers.Get().(*[64 << 10]byte)
	defer hashBuffers.Put(buffer)
	for r := (boundedReader{file, from, to}); r.offset < to; {
		n, err := r.Read(buffer[:])
		if err != nil {
			return 0, err
		}
		sum = crc32.Update(sum, castagnoli, buffer[:n])
	}
	return sum, nil
}

// trust takes the status of a file that matches, unless that is so new that another change could leave it the same.
func (p *fingerprint) trust(s status) {
	if time.Since(time.Unix(0, s.changed)) > clockTick {
		p.Status = s.hash()
	}
}

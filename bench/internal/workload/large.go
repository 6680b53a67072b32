package workload

import (
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
)

const (
	// longKey is the length of a key that makes 128 bytes with its count. Long keys reach a size of state in fewer records.
	longKey = 120
	// passes is how often a key occurs, on average.
	passes = 3
	hour   = 3_600_000
)

// WriteLargeState puts two CSV files in the folder keys of dir. Their keys are uniformly random, and with a count each they
// come to about stateBytes. It returns the rows of a count by the hour.
func WriteLargeState(dir string, stateBytes int64, seed uint64) (rows []string, err error) {
	// Some keys are never drawn.
	counts := make([]int, int(float64(stateBytes)/(longKey+8)/(1-math.Exp(-passes)))+1)
	key := func(n int) string {
		sum := sha512.Sum512([]byte(strconv.Itoa(n)))
		return hex.EncodeToString(sum[:longKey/2])
	}
	random, records := rand.New(rand.NewPCG(seed, 0)), passes*len(counts)/2
	for _, name := range []string{"0", "1"} {
		err = errors.Join(err, WriteLines(filepath.Join(dir, "keys", name), func(yield func(string) bool) {
			for i := range records {
				n := random.IntN(len(counts))
				counts[n]++
				if !yield(fmt.Sprintf("%d,%s", epoch+int64(i)*hour/int64(records), key(n))) {
					return
				}
			}
		}))
	}
	window := Bounds(epoch, epoch+hour)
	for n, count := range counts {
		if count > 0 {
			rows = append(rows, fmt.Sprintf(`{"key":"%s",%s,"count":%d}`, key(n), window, count))
		}
	}
	return rows, err
}

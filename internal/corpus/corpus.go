// Package corpus splits and counts words for the benchmarks, so that Gale and its baselines do the same work.
package corpus

import (
	"fmt"
	"iter"
	"os"
	"strings"
)

// Lines returns the lines of a file that have a word in them.
func Lines(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var lines []string
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		for range Words(line) {
			lines = append(lines, strings.TrimRight(line, "\r\n"))
			break
		}
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s has no words", path)
	}
	return lines, nil
}

// Words splits a line on spaces and control characters.
func Words[T string | []byte](line T) iter.Seq[T] {
	return func(yield func(T) bool) {
		start := 0
		for i := range len(line) {
			if line[i] <= ' ' {
				if i > start && !yield(line[start:i]) {
					return
				}
				start = i + 1
			}
		}
		if start < len(line) {
			yield(line[start:])
		}
	}
}

// Count adds the words of the lines to counts, and returns how many there are.
func Count(lines []string, counts map[string]int) (words int) {
	for _, line := range lines {
		for word := range Words(line) {
			counts[word]++
			words++
		}
	}
	return words
}

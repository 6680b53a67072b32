package main

import (
	"hash/crc32"
	"math/rand/v2"
)

// The social network is generated from its keys, so every process sees the same one. It stands for a database.
const (
	people        = 20_000
	mostSharers   = 100
	mostFollowers = 300
)

func sharersOf(url string) []int64 {
	return somePeople(rand.NewPCG(1, uint64(crc32.ChecksumIEEE([]byte(url)))), mostSharers)
}

func followersOf(person int64) []int64 {
	return somePeople(rand.NewPCG(2, uint64(person)), mostFollowers)
}

// somePeople returns from none to most of them.
func somePeople(source rand.Source, most int) []int64 {
	random := rand.New(source)
	chosen := make([]int64, random.IntN(most+1))
	for i := range chosen {
		chosen[i] = random.Int64N(people)
	}
	return chosen
}

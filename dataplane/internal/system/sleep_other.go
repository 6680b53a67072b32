//go:build !linux

package system

import "time"

func sleepExactly(d time.Duration) { time.Sleep(d) }

//go:build !unix

package server

import "math"

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() int { return math.MaxInt32 }

//go:build !linux

package bench

func cpuName() string { return "" }

func useHugePages([]byte) {}

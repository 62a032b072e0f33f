package bench

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// useHugePages asks for them, which spares most walks of the page table. The system may refuse.
func useHugePages(untouched []byte) { _ = unix.Madvise(untouched, unix.MADV_HUGEPAGE) }

func cpuName() string {
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			return cpus[0].ModelName
		}
	}
	return ""
}

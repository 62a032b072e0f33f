package bench

import "github.com/prometheus/procfs"

func cpuName() string {
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			return cpus[0].ModelName
		}
	}
	return ""
}

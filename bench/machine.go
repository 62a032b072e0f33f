package bench

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/segivf/segivf/internal/simd"
)

// The readings in this file come from /proc. They are zero where there is none.

// Machine describes where a result was measured.
type Machine struct {
	CPU     string `json:"cpu,omitempty"`
	Cores   int    `json:"cores"`
	System  string `json:"system"`
	Kernels string `json:"kernels"`
}

func (*index) machine() Machine { return thisMachine() }

func thisMachine() Machine {
	m := Machine{CPU: cpuName(), Cores: runtime.GOMAXPROCS(0), Kernels: simd.Active().String()}
	m.System = fmt.Sprintf("%s/%s, %s", runtime.GOOS, runtime.GOARCH, runtime.Version())
	return m
}

func (m Machine) notes() []string {
	cores := strconv.Itoa(m.Cores) + " cores"
	if m.CPU != "" {
		cores += " of " + m.CPU
	}
	return []string{fmt.Sprintf("%s; %s; %s kernels.", cores, m.System, m.Kernels)}
}

// Usage is what a stretch of work cost, and what else the machine did meanwhile.
type Usage struct {
	Seconds         float64 `json:"seconds"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	OtherCPUSeconds float64 `json:"other_cpu_seconds"`
}

// disturbed tells whether other programs took enough CPU time to lengthen the work.
func (u Usage) disturbed() bool { return u.OtherCPUSeconds > 0.2*u.Seconds+0.1 }

func (u Usage) String() string {
	text := figure(u.Seconds) + " s"
	if u.disturbed() {
		text += " (disturbed)"
	}
	return text
}

// startUsage returns a function that gives the usage since this call.
func startUsage() func() Usage {
	start := time.Now()
	own, busy := cpuSeconds()
	return func() Usage {
		ownNow, busyNow := cpuSeconds()
		return Usage{time.Since(start).Seconds(), ownNow - own, max(busyNow-busy-(ownNow-own), 0)}
	}
}

func cpuSeconds() (own, machine float64) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0
	}
	self, err := proc.Self()
	if err != nil {
		return 0, 0
	}
	mine, _ := self.Stat()
	all, _ := proc.Stat()
	t := all.CPUTotal
	return mine.CPUTime(), t.User + t.Nice + t.System + t.IRQ + t.SoftIRQ + t.Steal
}

// anonymousBytes returns a process's resident anonymous memory.
func anonymousBytes(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return status.RssAnon
}

// repeat calls do on another goroutine, at once and then at each interval, until it fails or stop is called.
func repeat(interval time.Duration, do func() error) (stop func() error) {
	stopping, done := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(done)
		for tick := time.Tick(interval); ; {
			if err := do(); err != nil {
				done <- err
				return
			}
			select {
			case <-tick:
			case <-stopping:
				return
			}
		}
	}()
	return func() error {
		close(stopping)
		return <-done
	}
}

// Latency gives percentiles of single calls.
type Latency struct {
	P50 float64 `json:"p50_ms"`
	P99 float64 `json:"p99_ms"`
}

func percentiles(calls []time.Duration) Latency {
	if len(calls) == 0 {
		return Latency{}
	}
	sorted := slices.Sorted(slices.Values(calls))
	return Latency{ms(sorted[(len(sorted)-1)/2]), ms(sorted[(len(sorted)*99-1)/100])}
}

func (l Latency) String() string {
	return fmt.Sprintf("p50 %s ms, p99 %s ms", figure(l.P50), figure(l.P99))
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// ratio is a/b, or zero where there is no b, since JSON has no infinity.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// figure writes three significant digits, or all of a large number's.
func figure(value float64) string {
	decimals := 0
	for v := value; v > 0 && v < 99.95 && decimals < 6; v *= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func share(value float64) string { return strconv.FormatFloat(value, 'f', 3, 64) }

func times(value float64) string {
	if value == 0 {
		return "-"
	}
	return strconv.FormatFloat(value, 'f', 2, 64) + "x"
}

func megabytes(bytes int64) string { return figure(float64(bytes) / 1e6) }

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// procFields returns the values of some "key: value" lines in a file under /proc.
func procFields(path string, keys ...string) ([]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	values := make([]string, len(keys))
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		for i := range keys {
			if strings.TrimSpace(key) == keys[i] {
				values[i] = strings.TrimSpace(value)
			}
		}
	}
	return values, nil
}

func mebibytesOf(field string) (float64, error) {
	kib, err := strconv.ParseFloat(strings.TrimSuffix(field, " kB"), 64)
	return kib / 1024, err
}

func describeMachine() (string, error) {
	cpu, cpuErr := procFields("/proc/cpuinfo", "model name")
	memory, memoryErr := procFields("/proc/meminfo", "MemTotal")
	kernel, kernelErr := os.ReadFile("/proc/sys/kernel/osrelease")
	if err := errors.Join(cpuErr, memoryErr, kernelErr); err != nil {
		return "", err
	}
	total, err := mebibytesOf(memory[0])
	version, _ := exec.Command("java", "--version").Output() // the systems that need Java report its absence
	java, _, _ := strings.Cut(string(version), "\n")
	return strings.TrimSuffix(fmt.Sprintf("%d cores (%s %s), %.0f GiB, Linux %s, %s, %s", runtime.NumCPU(), runtime.GOARCH, cpu[0], total/1024,
		strings.TrimSpace(string(kernel)), runtime.Version(), java), ", "), err
}

// memory is that of all of a cluster's servers. Resident memory includes mapped files, which are page cache.
type memory struct {
	AnonymousMiB float64 `json:"anonymousMiB"`
	ResidentMiB  float64 `json:"residentMiB"`
}

func (c *cluster) memory() (m memory, err error) {
	for _, s := range c.servers {
		fields, err := procFields(fmt.Sprintf("/proc/%d/status", s.Pid()), "RssAnon", "VmRSS")
		if err != nil {
			return m, err
		}
		for i, sum := range []*float64{&m.AnonymousMiB, &m.ResidentMiB} {
			size, err := mebibytesOf(fields[i])
			if err != nil {
				return m, err
			}
			*sum += size
		}
	}
	return m, nil
}

// watchMemory raises peak to what the servers take, until stop.
func (c *cluster) watchMemory(peak *memory) (stop func() error) {
	stopped, done := make(chan struct{}), make(chan error, 1)
	go func() {
		for last := false; ; {
			m, err := c.memory()
			*peak = memory{max(peak.AnonymousMiB, m.AnonymousMiB), max(peak.ResidentMiB, m.ResidentMiB)}
			if err != nil || last {
				done <- err
				return
			}
			select {
			case <-stopped:
				last = true
			case <-time.After(250 * time.Millisecond):
			}
		}
	}()
	return func() error {
		close(stopped)
		return <-done
	}
}

// disk is what one writer gets from the disk, in each round.
type disk struct {
	FsyncMicros  []float64 `json:"fsyncMicros"`
	MiBPerSecond []float64 `json:"mibPerSecond"`
}

const diskSmall, diskLarge = 1 << 10, 8 << 20

func measureDisk(parent string, s schedule) (d disk, err error) {
	dir, err := scratch(parent)
	if err != nil {
		return d, err
	}
	defer settle()
	defer os.RemoveAll(dir)
	settle()
	for i := range s.Rounds {
		small, smallErr := timeAppends(filepath.Join(dir, fmt.Sprint("small", i)), diskSmall, s.Round/12)
		large, largeErr := timeAppends(filepath.Join(dir, fmt.Sprint("large", i)), diskLarge, s.Round/6)
		if err := errors.Join(smallErr, largeErr); err != nil {
			return d, err
		}
		var seconds float64
		for _, took := range large {
			seconds += took
		}
		d.FsyncMicros = append(d.FsyncMicros, summarize(small).median*1e6)
		d.MiBPerSecond = append(d.MiBPerSecond, float64(len(large))*diskLarge/(1<<20)/seconds)
	}
	return d, nil
}

// timeAppends returns the seconds that each append took, with its fsync.
func timeAppends(path string, size int, length time.Duration) (seconds []float64, err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	block := randomBytes(size)
	for end := time.Now().Add(length); seconds == nil || time.Now().Before(end); {
		began := time.Now()
		if _, err := file.Write(block); err != nil {
			return nil, err
		}
		if err := file.Sync(); err != nil {
			return nil, err
		}
		seconds = append(seconds, time.Since(began).Seconds())
	}
	return seconds, nil
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

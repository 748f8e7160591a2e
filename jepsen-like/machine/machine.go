// Package machine is the disk and the wall clock under a node that the harness may tamper with.
//
// The harness and the node share two files beside the data folder: the settings, which the node reads at
// its start and on Signal, and the journal of its unsynced writes, which outlives the process.
package machine

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/faultfs"
)

const (
	// Signal makes a node read its settings again. A process that is still starting ignores it.
	Signal = syscall.SIGWINCH
	// EnvName is the variable that gives a node its Machine.
	EnvName = "CHAOS_MACHINE"
)

// Machine is one node's data folder, whose path is the common prefix of the shared files.
type Machine string

// Settings say what is wrong with a machine.
type Settings struct {
	Disk faultfs.Faults
	// DiskSize, if not 0, is all the space that the data folder can have.
	DiskSize    int64
	ClockOffset time.Duration
}

func (m Machine) settings() string { return string(m) + ".settings" }
func (m Machine) journal() string  { return string(m) + ".unsynced" }

// Set replaces the settings.
func (m Machine) Set(settings Settings) error {
	data, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	if err := os.WriteFile(m.settings()+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(m.settings()+".new", m.settings())
}

// LosePower damages the unsynced writes of a node that is dead.
func (m Machine) LosePower(seed uint64) error {
	disk, err := faultfs.Open(m.journal())
	if err != nil {
		return err
	}
	return errors.Join(disk.PowerLoss(seed), disk.Close())
}

// Flush makes the unsynced writes of a node that is dead durable.
func (m Machine) Flush() error { return os.RemoveAll(m.journal()) }

// Boot returns the disk and the clock for the node in this process.
func (m Machine) Boot() (*faultfs.FS, func() time.Time, error) {
	disk, err := faultfs.Open(m.journal())
	if err != nil {
		return nil, nil, err
	}
	var offset atomic.Int64
	load := func() error {
		settings, err := m.read()
		disk.Set(settings.Disk)
		disk.Limit(string(m), settings.DiskSize)
		offset.Store(int64(settings.ClockOffset))
		return err
	}
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, Signal)
	if err := load(); err != nil {
		return nil, nil, err
	}
	go func() {
		for range changed {
			if err := load(); err != nil {
				log.Panic(err)
			}
		}
	}()
	// As on a real machine, only the wall clock jumps; Round drops the monotonic reading, which Add would move.
	return disk, func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) }, nil
}

func (m Machine) read() (settings Settings, err error) {
	data, err := os.ReadFile(m.settings())
	if errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &settings)
	}
	return settings, err
}

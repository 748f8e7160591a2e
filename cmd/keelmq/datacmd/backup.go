package datacmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

const (
	// maxOvertaken is how often retention may overtake one run.
	maxOvertaken = 10
	// overtakenPause grows with each time, since retention may be dropping many segments in a row.
	overtakenPause = 100 * time.Millisecond
)

// Cluster is the part of a *client.Client that a backup uses.
type Cluster interface {
	LogRange(ctx context.Context, broker string) (client.LogRange, error)
	ReadLog(ctx context.Context, log client.LogRange, index uint64) ([]byte, error)
	ReadCheckpoint(ctx context.Context, log client.LogRange) ([]byte, error)
}

// Backup copies a broker group's log into a folder.
type Backup struct {
	Cluster  Cluster
	Broker   string
	FS       store.FS
	Dir      string
	Progress Progress

	copied int64
}

// BackupResult is a backup's manifest after a run, and the bytes that the run fetched.
type BackupResult struct {
	Manifest
	Copied int64 `json:"copied"`
}

// Run brings the folder up to date. It fetches only what the folder lacks, also
// after a run that was interrupted.
func (b *Backup) Run(ctx context.Context) (BackupResult, error) {
	began := time.Now()
	log, err := b.Cluster.LogRange(ctx, b.Broker)
	if err != nil {
		return BackupResult{}, err
	}
	lock, err := raftlog.LockFolder(b.Dir)
	if err != nil {
		return BackupResult{}, err
	}
	defer lock.Close()
	m, err := b.claim(log)
	if err != nil {
		return BackupResult{}, err
	}

	generation := m.Generation
	if _, err := os.Stat(generationDir(b.Dir, generation+1)); err == nil || generation == 0 {
		generation++
	}
	for overtaken := 0; ; overtaken++ {
		// The complete log is only ever extended. A gap needs a new one beside it.
		err := b.fill(ctx, log, generation, generation > m.Generation)
		if err == nil {
			break
		}
		if _, damaged := errors.AsType[*store.DamageError](err); damaged {
			return BackupResult{}, fmt.Errorf("%w; back up into a new folder", err)
		}
		if !errors.Is(err, client.ErrLogExpired) {
			return BackupResult{}, err
		}
		if overtaken == maxOvertaken {
			return BackupResult{}, errors.New("retention drops the log faster than it is copied: raise the retention, or use a faster link or disk")
		}
		pause.For(ctx, time.Duration(overtaken)*overtakenPause) // the next call reports an interruption
		generation, began = m.Generation+1, time.Now()
		if log, err = b.Cluster.LogRange(ctx, b.Broker); err != nil {
			return BackupResult{}, err
		}
		if log.Group != m.Group {
			return BackupResult{}, errors.New("another group has taken the place of the one being backed up")
		}
	}

	m.Generation, m.Last, m.Time = generation, log.Last, began.UTC().Truncate(time.Millisecond)
	m.Cluster, m.BrokerName = log.Cluster, log.BrokerName
	if err := m.save(b.FS, b.Dir); err != nil {
		return BackupResult{}, err
	}
	for old := range generation {
		if err := os.RemoveAll(generationDir(b.Dir, old)); err != nil {
			return BackupResult{}, err
		}
	}
	return BackupResult{*m, b.copied}, nil
}

// claim returns the folder's manifest, which it writes if the folder is empty.
func (b *Backup) claim(log client.LogRange) (*Manifest, error) {
	m, err := readManifest(b.FS, b.Dir)
	switch {
	case err != nil:
		return nil, err
	case m != nil && m.Group != log.Group:
		return nil, fmt.Errorf("%s is the backup of another group (%s, and this one is %s; restore and recover make a new group): name a new folder",
			b.Dir, m.Group, log.Group)
	case m != nil && m.Format < store.FormatVersion: // it is about to get commands of this format
		m.Format = store.FormatVersion
		return m, m.save(b.FS, b.Dir)
	case m != nil:
		return m, nil
	}
	if err := checkEmpty(b.Dir); err != nil {
		return nil, err
	}
	m = &Manifest{Format: store.FormatVersion, Group: log.Group, Cluster: log.Cluster, BrokerName: log.BrokerName}
	return m, m.save(b.FS, b.Dir)
}

// fill makes a generation reach log.Last, durably.
func (b *Backup) fill(ctx context.Context, log client.LogRange, generation int, mayReset bool) (err error) {
	dir := generationDir(b.Dir, generation)
	if err := errors.Join(os.MkdirAll(dir, 0o700), b.FS.SyncDir(b.Dir)); err != nil {
		return err
	}
	replica, err := fsm.Open(fsm.Options{FS: b.FS, Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, replica.Close()) }()
	if replica.Log().Last().Index+1 < log.First {
		if !mayReset {
			return client.ErrLogExpired
		}
		base, err := b.Cluster.ReadCheckpoint(ctx, log)
		if err == nil {
			err = replica.Restore(base)
		}
		if err != nil {
			return err
		}
		b.copied += int64(len(base))
	}

	first := replica.Log().Last()
	for start := first.End(); ; {
		// Only committed entries ever come here, also those from before a crash.
		last := replica.Log().Last()
		if _, err := replica.Commit(last.Index); err != nil {
			return err
		}
		b.Progress(min(last.End(), log.End)-start, log.End-start)
		if last.Index >= log.Last {
			return nil
		}
		frames, err := b.Cluster.ReadLog(ctx, log, last.Index+1)
		if err != nil {
			return err
		}
		entries, err := store.DecodeEntries(frames)
		if err == nil {
			err = replica.Append(entries)
		}
		if err != nil {
			return err
		}
		b.copied += int64(len(frames))
	}
}

package datacmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// Restore makes the empty folder dir the member name of a new group with these
// seats, holding all that the backup does. It verifies the backup first.
func (f *Folder) Restore(ctx context.Context, dir, name string, seats []raftlog.Seat, progress Progress) (*Report, error) {
	if f.Manifest == nil {
		return nil, fmt.Errorf("%s is a data folder, not a backup: use keelmq recover on it, or on a copy of it", f.Dir)
	}
	lock, err := raftlog.LockFolder(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := checkEmpty(dir); err != nil {
		return nil, err
	}
	report, err := f.Verify(ctx, func(done, total int64) { progress(done, 2*total) })
	if err != nil {
		return nil, err
	}
	if len(report.Faults) > 0 {
		return nil, fmt.Errorf("%s is damaged: %s; nothing was restored", report.Faults[0].Path, report.Faults[0].Detail)
	}

	// A node refuses a folder with segments but no identity, so one that a crash
	// leaves half filled is never served.
	var paths []string
	for _, file := range f.log.Files {
		paths = append(paths, f.log.Path(file))
	}
	paths = append(paths, filepath.Join(generationDir(f.Dir, f.Manifest.Generation), store.MarkerName))
	done := report.Bytes
	for i, path := range paths {
		err := copyFile(path, filepath.Join(dir, filepath.Base(path)), func(bytes int64) error {
			done += bytes
			progress(min(done, 2*report.Bytes), 2*report.Bytes)
			return context.Cause(ctx)
		})
		if err != nil {
			for _, copied := range paths[:i+1] {
				_ = os.Remove(filepath.Join(dir, filepath.Base(copied))) // only so that the next try finds it empty
			}
			return nil, err
		}
	}
	if err := (store.OS{}).SyncDir(dir); err != nil {
		return nil, err
	}
	return report, raftlog.Refound(dir, name, seats, time.Now())
}

func copyFile(from, to string, pace func(bytes int64) error) (err error) {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	for {
		n, err := io.CopyN(target, source, 8<<20)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if n == 0 {
			return target.Sync()
		}
		if err := pace(n); err != nil {
			return err
		}
	}
}

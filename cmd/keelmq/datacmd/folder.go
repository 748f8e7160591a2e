package datacmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// Folder is a data folder or a backup, locked and open for reading.
type Folder struct {
	Dir string
	// Manifest is set for a backup, and Owner for a data folder.
	Manifest *Manifest
	Owner    raftlog.Owner

	log  *store.Folder
	lock io.Closer
	// ownerFault is damage that does not stand in the way of reading the log.
	ownerFault *store.DamageError
}

// Open refuses a folder that is in use, of a newer format or not keelmq's.
func Open(dir string) (_ *Folder, err error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: name the folder, such as %s", dir, filepath.Dir(dir))
	}
	f := &Folder{Dir: dir}
	if f.lock, err = raftlog.LockFolder(dir); err != nil {
		return nil, err
	}
	logDir, err := f.identify()
	if err == nil {
		f.log, err = store.OpenFolder(store.OS{}, logDir)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if f.Manifest != nil {
		f.log.Synced = max(f.log.Synced, f.Manifest.Last)
	}
	return f, nil
}

func (f *Folder) identify() (logDir string, err error) {
	if f.Manifest, err = readManifest(store.OS{}, f.Dir); err != nil {
		return "", err
	}
	if f.Manifest != nil {
		if f.Manifest.Generation == 0 {
			return "", fmt.Errorf("the backup in %s was never finished: run keelmq backup again", f.Dir)
		}
		return generationDir(f.Dir, f.Manifest.Generation), nil
	}
	f.Owner, err = raftlog.ReadOwner(f.Dir)
	var damaged bool
	if f.ownerFault, damaged = errors.AsType[*store.DamageError](err); damaged {
		return f.Dir, nil
	}
	if err == nil && f.Owner.Name == "" {
		err = fmt.Errorf("%s holds no keelmq data", f.Dir)
	}
	return f.Dir, err
}

// Close releases the folder.
func (f *Folder) Close() error { return f.lock.Close() }

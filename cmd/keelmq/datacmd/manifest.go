package datacmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const manifestName = "backup.json"

// Manifest says what a backup folder holds.
type Manifest struct {
	Format     int    `json:"format"`
	Group      string `json:"group"`
	Cluster    string `json:"cluster"`
	BrokerName string `json:"brokerName"`
	// Generation numbers the subfolder with the complete log. Zero means that
	// there is none yet. The next one, if it exists, is still being filled.
	Generation int `json:"generation"`
	// The log holds all that was acknowledged before Time, which is up to entry Last.
	Last uint64    `json:"last"`
	Time time.Time `json:"time,omitzero"`
}

func generationDir(dir string, generation int) string {
	return filepath.Join(dir, fmt.Sprintf("log-%d", generation))
}

// readManifest returns nil if dir has none.
func readManifest(fsys store.FS, dir string) (*Manifest, error) {
	path := filepath.Join(dir, manifestName)
	data, err := store.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var m Manifest
	err = json.Unmarshal(data, &m)
	if m.Format > store.FormatVersion {
		return nil, fmt.Errorf("%s is a backup of format %d, and this keelmq reads up to format %d: use a newer one", dir, m.Format, store.FormatVersion)
	}
	if err != nil || m.Format < 1 || m.Group == "" || m.Generation < 0 {
		return nil, fmt.Errorf("%s is damaged, or is not from keelmq backup", path)
	}
	return &m, nil
}

func (m *Manifest) save(fsys store.FS, dir string) error {
	return store.WriteFile(fsys, filepath.Join(dir, manifestName), append(remoting.Marshal(m), '\n'))
}

// checkEmpty allows what a fresh volume holds, and a manifest that was never finished.
func checkEmpty(dir string) error {
	names, err := store.OS{}.ReadDir(dir)
	for _, name := range names {
		if name != "lost+found" && name != manifestName+".tmp" && !strings.HasPrefix(name, ".") {
			return fmt.Errorf("%s already holds %q: name an empty or new folder", dir, name)
		}
	}
	return err
}

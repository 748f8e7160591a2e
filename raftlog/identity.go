package raftlog

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

const (
	identityName = "identity"
	votesName    = "raft.db"
)

// identity is what makes a data folder one member of one group.
type identity struct {
	Format int `json:"format"`
	// ID is the member's name and a random part, so that it dies with the folder.
	ID raft.ServerID `json:"id"`
	// Group is empty until the node has founded a group or been taken into one.
	Group string `json:"group"`
	Sum   uint32 `json:"sum"`
}

func (id identity) checksum() uint32 {
	return store.Checksum(0, []byte(string(id.ID)+" "+id.Group))
}

func (id identity) save(fsys store.FS, dir string) error {
	id.Sum = id.checksum()
	return store.WriteFile(fsys, filepath.Join(dir, identityName), append(peer.Marshal(id), '\n'))
}

// ownIdentity is who this node is now. Its group is saved before it is shown, and never
// changes once set. An ID that it has disowned is never spoken under again.
type ownIdentity struct {
	life   *lifetime
	logger hclog.Logger
	dir    string
	fs     store.FS
	name   string
	peers  map[string]string

	mu       sync.Mutex
	identity identity
	// disowned is the ID under which this node was last found to be rolled back.
	disowned atomic.Pointer[raft.ServerID]
}

// upgradeFolder marks a folder of an earlier format as this one's, before anything is
// written that an earlier keelmq could not read. The log needs no rewriting.
func (o *ownIdentity) upgradeFolder() error {
	if o.identity.ID == "" || o.identity.Format == store.FormatVersion {
		return nil
	}
	o.logger.Info("upgrading the data folder: earlier versions of keelmq will refuse it", "from format", o.identity.Format, "to", store.FormatVersion)
	o.identity.Format = store.FormatVersion
	return o.identity.save(o.fs, o.dir)
}

func randomName() string { return strings.ToLower(rand.Text()[:16]) }

func newIdentity(name string) identity {
	return identity{Format: store.FormatVersion, ID: raft.ServerID(name + "#" + randomName())}
}

func nameOf(id raft.ServerID) string {
	name, _, _ := strings.Cut(string(id), "#")
	return name
}

// lockFolder creates dir if need be, and keeps other processes out of it. The
// lock is on the folder itself, so one that is then refused stays untouched.
func lockFolder(dir string) (*flock.Flock, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(os.MkdirAll(dir, 0o700), store.OS{}.SyncDir(filepath.Dir(filepath.Clean(dir)))); err != nil {
			return nil, err
		}
	}
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("the data folder %s is in use by another process", dir)
	}
	return lock, err
}

// loadIdentity returns the folder's identity, which has no ID if it is new.
func loadIdentity(fsys store.FS, dir string) (id identity, err error) {
	names, err := fsys.ReadDir(dir)
	if err != nil {
		return id, err
	}
	// These two are made before the identity, so a crash can leave them alone.
	companions := []string{store.MarkerName, votesName}
	if !slices.Contains(names, identityName) {
		for _, name := range names {
			own := slices.Contains(append(companions, identityName), strings.TrimSuffix(name, ".tmp"))
			if !own && name != "lost+found" && !strings.HasPrefix(name, ".") {
				return id, fmt.Errorf("%s is not a keelmq data folder: it holds %q but no file %q; name an empty folder", dir, name, identityName)
			}
		}
		return id, nil
	}
	path := filepath.Join(dir, identityName)
	data, err := store.ReadFile(fsys, path)
	if err != nil {
		return id, err
	}
	err = json.Unmarshal(data, &id)
	if err == nil && id.Format > store.FormatVersion {
		return id, fmt.Errorf("%s has data of format %d, and this keelmq reads up to format %d: use a newer one", dir, id.Format, store.FormatVersion)
	}
	if err != nil || id.Sum != id.checksum() {
		return id, &store.DamageError{Path: path, Detail: "it fails its checksum; " + disk.ReplaceHint}
	}
	// Without them the node would vote as itself, having forgotten its promises.
	for _, name := range companions {
		if !slices.Contains(names, name) {
			return id, &store.DamageError{Path: filepath.Join(dir, name), Detail: "it is missing; " + disk.ReplaceHint}
		}
	}
	return id, nil
}

// GroupID returns the random ID that the group got when it was founded.
func (g *Group) GroupID() string { return g.self.group() }

func (o *ownIdentity) group() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.identity.Group
}

// join makes this node part of a group, unless it already is part of one, and
// returns the group that it is in.
func (o *ownIdentity) join(group string) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.identity.Group == "" {
		joined := o.identity
		joined.Group = group
		if err := joined.save(o.fs, o.dir); err != nil {
			return "", o.life.fail(fmt.Errorf("saving the identity: %w", err))
		}
		o.identity = joined
	}
	return o.identity.Group, nil
}

// id returns this member's ID, which changes if it has to join anew.
func (o *ownIdentity) id() raft.ServerID {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.identity.ID
}

func (o *ownIdentity) server() raft.Server {
	o.mu.Lock()
	defer o.mu.Unlock()
	return raft.Server{ID: o.identity.ID, Address: addressOf(o.identity.ID, o.peers[o.name])}
}

// becomeNew gives up the node's identity, which is what makes it safe to
// drop entries that it has acknowledged.
func (o *ownIdentity) becomeNew() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.identity.ID = newIdentity(o.name).ID
	return o.life.fail(o.identity.save(o.fs, o.dir))
}

// isExpectedBy reports whether a caller's group has a member of this node's name at this address.
func (o *ownIdentity) isExpectedBy(h *hello) bool {
	return h.Group != "" && nameOf(h.To) == o.name
}

// speaksAs reports whether this node may still ask and answer under an ID.
func (o *ownIdentity) speaksAs(id raft.ServerID) bool {
	disowned := o.disowned.Load()
	return id == o.id() && (disowned == nil || *disowned != id)
}

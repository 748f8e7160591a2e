package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

const (
	// recoveredPrefix starts the ID of a group that an operator made from an older one.
	recoveredPrefix = "recovered-"
	// mistakeName is the file that keeps a group founded by mistake from serving again.
	mistakeName = "founded-by-mistake"
)

// rivalCheck finds out that this node's group was founded by mistake, beside the real
// one. The node then stops, and never changes its log to fit the other group's.
type rivalCheck struct {
	life   *lifetime
	dir    string
	fs     store.FS
	name   string
	port   *peer.Port
	config *configuration
	self   *ownIdentity

	gaveWay sync.Once
}

// isRealGroup decides between this node's group and a caller's, which counts this
// node as its own. The caller's is the real one if this node runs alone, or if it
// has a leader of which this group has never heard: then it was there first, and
// this group was founded for want of knowing it. A recovered group never gives way,
// since its old members are expected to call.
func (r *rivalCheck) isRealGroup(h *hello) bool {
	own := r.self.group()
	if own == "" || own == h.Group || !r.self.isExpectedBy(h) || h.Channel != channelRPC || strings.HasPrefix(own, recoveredPrefix) {
		return false
	}
	members := r.config.members()
	return len(members) == 1 || len(members) > 1 && h.Leading && !slices.ContainsFunc(members, hasName(nameOf(h.From.ID)))
}

// giveWay stops the node, now and at each later start, and leaves its log alone.
func (r *rivalCheck) giveWay(h *hello) {
	r.gaveWay.Do(func() {
		path := filepath.Join(r.dir, mistakeName)
		text := fmt.Sprintf("%s has founded a second group by mistake: %.80q calls it as a member of the real one. "+
			"It has stopped serving, and %s keeps what it acknowledged. Move that folder away, and start the node with all members in --peers. "+
			"To get the messages, use keelmq dump --bodies on the moved folder, or serve it on other ports without --peers. "+
			"If this group is the real one, stop the other's nodes and delete %s",
			r.name, nameOf(h.From.ID), r.dir, path)
		saveErr := store.WriteFile(r.fs, path, []byte(text+"\n"))
		r.life.cancel(errors.Join(errors.New(text), saveErr))
	})
}

// checkNoMistake refuses to serve such a folder in the real group's place again.
func (r *rivalCheck) checkNoMistake() error {
	text, err := store.ReadFile(r.fs, filepath.Join(r.dir, mistakeName))
	switch {
	case errors.Is(err, fs.ErrNotExist) || r.port == nil:
		return nil
	case err != nil:
		return err
	}
	return errors.New(strings.TrimSpace(string(text)))
}

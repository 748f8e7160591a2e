package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/store"
)

const (
	// recoveredPrefix starts the ID of a group that an operator made from an older one.
	recoveredPrefix = "recovered-"
	// mistakeName is the file that keeps a group founded by mistake from serving again.
	mistakeName = "founded-by-mistake"
)

// expectsThisNode reports whether a caller's group has a member of this node's name at this address.
func (g *Group) expectsThisNode(h *hello) bool {
	return h.Group != "" && nameOf(h.To) == g.opts.Name
}

// isRealGroup decides between this node's group and a caller's, which counts this
// node as its own. The caller's is the real one if this node runs alone, or if it
// has a leader of which this group has never heard: then it was there first, and
// this group was founded for want of knowing it. A recovered group never gives way,
// since its old members are expected to call.
func (g *Group) isRealGroup(h *hello) bool {
	own := g.GroupID()
	if own == "" || own == h.Group || !g.expectsThisNode(h) || h.Channel != channelRPC || strings.HasPrefix(own, recoveredPrefix) {
		return false
	}
	members := g.members()
	return len(members) == 1 || len(members) > 1 && h.Leading && !slices.ContainsFunc(members, hasName(nameOf(h.From.ID)))
}

// giveWay stops the node, now and at each later start, and leaves its log alone.
func (g *Group) giveWay(h *hello) {
	g.gaveWay.Do(func() {
		path := filepath.Join(g.opts.Dir, mistakeName)
		text := fmt.Sprintf("%s has founded a second group by mistake: %.80q calls it as a member of the real one. "+
			"It has stopped serving, and %s keeps what it acknowledged. Move that folder away, and start the node with all members in --peers. "+
			"To get the messages, use keelmq dump --bodies on the moved folder, or serve it on other ports without --peers. "+
			"If this group is the real one, stop the other's nodes and delete %s",
			g.opts.Name, nameOf(h.From.ID), g.opts.Dir, path)
		saveErr := store.WriteFile(g.opts.FS, path, []byte(text+"\n"))
		g.cancel(errors.Join(errors.New(text), saveErr))
	})
}

// checkNoMistake refuses to serve such a folder in the real group's place again.
func (g *Group) checkNoMistake() error {
	text, err := store.ReadFile(g.opts.FS, filepath.Join(g.opts.Dir, mistakeName))
	switch {
	case errors.Is(err, fs.ErrNotExist) || g.opts.Port == nil:
		return nil
	case err != nil:
		return err
	}
	return errors.New(strings.TrimSpace(string(text)))
}

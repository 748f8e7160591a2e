package raftlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

const (
	// salvageTimeout is how long a node that cannot open its log waits for peers.
	salvageTimeout = 30 * time.Second
	// rejoinAfter is how long a group must have gone on without this node, and
	// without the entries it lacks, before the node gives up its identity.
	rejoinAfter = 3 * time.Second
)

// openReplica opens the log, repairing from peers any damage that prevents that.
// Raft is not running meanwhile, so the node cannot vote.
func (g *Group) openReplica() (err error) {
	opts := fsm.Options{FS: g.opts.FS, Dir: g.opts.Dir, Alone: len(g.opts.Peers) == 0, BeforeCut: g.beforeCut}
	stuck, ledSince := time.Now(), time.Now()
	for round := 0; ; round++ {
		g.replica, err = fsm.Open(opts)
		damage, damaged := errors.AsType[*store.DamageError](err)
		if !damaged || opts.Cut {
			return err
		}
		file, repairable := store.ParseLogFile(filepath.Base(damage.Path))
		if len(g.opts.Peers) == 1 {
			return fmt.Errorf("%w; if the group has other members, list them in --peers to repair it from them, and otherwise restore a backup", err)
		}
		if len(g.opts.Peers) == 0 {
			return fmt.Errorf("%w; with no peer to repair it from, restore a backup", err)
		}
		if !repairable {
			return fmt.Errorf("%w; %s", err, replaceHint)
		}
		if round == 0 {
			g.logger.Error("the log is damaged: repairing it from peers before voting", "error", err)
			g.listen()
		}
		// Opening reads a whole segment, so it is tried again only when that can help.
		for progress := false; !progress && !opts.Cut; {
			var mendErr error
			g.withSources(func(sources []store.Source, led bool) {
				if progress, mendErr = g.mendUnopened(file, damage.Entry, sources); progress || !led {
					ledSince = time.Now()
				}
			})
			switch {
			case mendErr != nil:
				return mendErr
			case progress:
				stuck = time.Now()
				g.stats.repairs.Inc()
				g.logger.Info("repaired a file from a peer", "file", file.Name())
			case time.Since(ledSince) > rejoinAfter:
				if err := g.checkCut(file, damage); err != nil {
					return err
				}
				g.logger.Warn("no peer has what is damaged, and the group goes on: rejoining as a new member")
				if opts.Cut = true; g.becomeNewMember() != nil {
					return g.Err()
				}
			case time.Since(stuck) > salvageTimeout || !sleep(g.ctx, 100*time.Millisecond):
				return fmt.Errorf("%w; no peer that has it answered within %v.", err, salvageTimeout)
			}
		}
	}
}

// checkCut allows cutting the log at its damage only if that drops no entry that is
// known to be committed, or the leader's retention has taken the damaged one and its
// log covers the rest. A leader that retains the entry and cannot give it may have
// another history.
func (g *Group) checkCut(file store.LogFile, damage *store.DamageError) error {
	_, committed, err := store.MarkedIndexes(g.opts.FS, g.opts.Dir)
	if err != nil || damage.Entry > committed {
		return err
	}
	for name := range g.opts.Peers {
		w, err := g.probe(raft.Server{ID: raft.ServerID(name)})
		if err == nil && w.Group == g.groupID() && w.First > max(file.First, damage.Entry) && w.Applied >= committed {
			return nil
		}
	}
	return fmt.Errorf("%w; no peer has a whole copy, and the leader may lack the entries up to %d that are committed here, so the folder keeps them. "+
		"If the group has all its messages, empty the folder and the node will be refilled; if not, see keelmq dump and keelmq recover", damage, committed)
}

const replaceHint = "if the other members are whole, empty the folder and the node will be refilled"

func (g *Group) mendUnopened(file store.LogFile, missing uint64, sources []store.Source) (progress bool, err error) {
	if file.Kind != store.KindSegment {
		return store.FetchFile(g.opts.FS, g.opts.Dir, file, sources)
	}
	synced, _, err := store.MarkedIndexes(g.opts.FS, g.opts.Dir)
	for _, first := range []uint64{file.First, missing} {
		if err == nil && !progress && first > 0 {
			var mended int
			_, mended, err = store.MendSegment(g.opts.FS, g.opts.Dir, first, synced, sources)
			progress = mended > 0
		}
	}
	return progress, err
}

// becomeNewMember gives up the node's identity, which is what makes it safe to
// drop entries that it has acknowledged.
func (g *Group) becomeNewMember() error {
	g.identityMu.Lock()
	defer g.identityMu.Unlock()
	g.identity.ID = newIdentity(g.opts.Name).ID
	return g.fail(g.identity.save(g.opts.FS, g.opts.Dir))
}

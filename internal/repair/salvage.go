package repair

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/store"
)

const (
	// salvageTimeout is how long a node that cannot open its log waits for peers.
	salvageTimeout = 30 * time.Second
	// rejoinAfter is how long a group must have gone on without this node, and
	// without the entries it lacks, before the node gives up its identity.
	rejoinAfter = 3 * time.Second
)

// salvage opens the log, repairing from peers any damage that prevents that.
// Raft is not running meanwhile, so the node cannot vote.
func (r *Repairer) salvage(opts fsm.Options) (*fsm.Replica, error) {
	stuck, ledSince := time.Now(), time.Now()
	for round := 0; ; round++ {
		replica, err := fsm.Open(opts)
		damage, damaged := errors.AsType[*store.DamageError](err)
		if !damaged || opts.Cut {
			return replica, err
		}
		file, repairable := store.ParseLogFile(filepath.Base(damage.Path))
		if r.opts.Peers == 1 {
			return nil, fmt.Errorf("%w; if the group has other members, list them in --peers to repair it from them, and otherwise restore a backup", err)
		}
		if r.opts.Peers == 0 {
			return nil, fmt.Errorf("%w; with no peer to repair it from, restore a backup, or cut the log there with keelmq recover", err)
		}
		if !repairable {
			return nil, fmt.Errorf("%w; %s", err, disk.ReplaceHint)
		}
		if round == 0 {
			r.opts.Logger.Error("the log is damaged: repairing it from peers before voting", "error", err)
			r.member.Listen()
		}
		// Opening reads a whole segment, so it is tried again only when that can help.
		for progress := false; !progress && !opts.Cut; {
			var mendErr error
			withSources(r.member, func(sources []store.Source, led bool) {
				progress, mendErr = r.mendUnopened(file, damage.Entry, sources)
				if progress || !led {
					ledSince = time.Now()
				}
			})
			switch {
			case mendErr != nil:
				return nil, mendErr
			case progress:
				stuck = time.Now()
				r.repairs.Inc()
				r.opts.Logger.Info("repaired a file from a peer", "file", file.Name())
			case time.Since(ledSince) > rejoinAfter:
				if err := r.checkCut(file, damage); err != nil {
					return nil, err
				}
				r.opts.Logger.Warn("no peer has what is damaged, and the group goes on: rejoining as a new member")
				opts.Cut = true
				if err := r.member.BecomeNew(); err != nil {
					return nil, err
				}
			case time.Since(stuck) > salvageTimeout || !pause.For(r.ctx, 100*time.Millisecond):
				return nil, fmt.Errorf("%w; no peer that has it answered within %v", err, salvageTimeout)
			}
		}
	}
}

// checkCut allows cutting the log at its damage only if that drops no entry that is
// known to be committed, or the leader's retention has taken the damaged one and its
// log covers the rest. A leader that retains the entry and cannot give it may have
// another history.
func (r *Repairer) checkCut(file store.LogFile, damage *store.DamageError) error {
	_, committed, err := store.MarkedIndexes(r.fs, r.dir)
	if err != nil || damage.Entry > committed {
		return err
	}
	if r.member.LeaderIsPast(max(file.First, damage.Entry), committed) {
		return nil
	}
	return fmt.Errorf("%w; no peer has a whole copy, and the leader may lack the entries up to %d that are committed here, so the folder keeps them. "+
		"If the group has all its messages, empty the folder and the node will be refilled; if not, see keelmq dump and keelmq recover", damage, committed)
}

func (r *Repairer) mendUnopened(file store.LogFile, missing uint64, sources []store.Source) (progress bool, err error) {
	if file.Kind != store.KindSegment {
		return store.FetchFile(r.fs, r.dir, file, sources)
	}
	synced, _, err := store.MarkedIndexes(r.fs, r.dir)
	for _, first := range []uint64{file.First, missing} {
		if err == nil && !progress && first > 0 {
			var mended int
			_, mended, err = store.MendSegment(r.fs, r.dir, first, synced, sources)
			progress = mended > 0
		}
	}
	return progress, err
}

package nemesis

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/store"
)

// A wound is damage to one file.
type wound struct {
	node     *cluster.Node
	file     store.LogFile
	original []byte
}

// damageSealed harms a segment, an index or a checkpoint on each victim, running or killed. No two victims
// lose part of the same segment.
func damageSealed(s *Scene, victims nodes) {
	killed := s.Rand.IntN(2) == 0
	if killed {
		cluster.Each(victims, (*cluster.Node).Crash)
		defer s.release(victims)
	}
	var wounds []wound
	var details []string
	for _, n := range victims {
		sealed := slices.DeleteFunc(s.logFiles(n, store.KindIndex), func(f store.LogFile) bool {
			return slices.ContainsFunc(wounds, func(w wound) bool { return w.file.First == f.First })
		})
		if len(sealed) == 0 {
			continue
		}
		file := sealed[s.Rand.IntN(len(sealed))]
		file.Kind = []store.FileKind{store.KindSegment, store.KindSegment, store.KindIndex, store.KindCheckpoint}[s.Rand.IntN(4)]
		if w, how := s.harm(n, file, true); how != "" {
			wounds, details = append(wounds, w), append(details, how)
		}
	}
	if killed && len(wounds) > 0 {
		details = append(details, "while killed: "+names(victims))
	}
	s.describe("%s", strings.Join(details, "; "))
	s.onHeal(func() { s.awaitRepair(wounds) })
}

// damageOpen harms the segment being written. A node is stopped cleanly first, if at all: after a crash,
// damage to its last writes cannot be told from a torn write.
func damageOpen(s *Scene, victims nodes) {
	n, stopped := victims[0], s.Rand.IntN(2) == 0
	if stopped {
		n.Terminate(s.ctx)
		s.must(n.Machine.Flush())
		defer s.release(victims)
	}
	segments := s.logFiles(n, store.KindSegment)
	if len(segments) == 0 {
		s.describe("")
		return
	}
	w, how := s.harm(n, segments[len(segments)-1], stopped)
	if s.describe("%s", how); how != "" {
		s.onHeal(func() { s.awaitRepair([]wound{w}) })
	}
}

func (s *Scene) logFiles(n *cluster.Node, kind store.FileKind) (files []store.LogFile) {
	names, err := store.OS{}.ReadDir(n.DataDir)
	s.must(err)
	for _, name := range names {
		if file, ok := store.ParseLogFile(name); ok && file.Kind == kind {
			files = append(files, file)
		}
	}
	return files
}

// harm says what it did, or nothing if the file is gone or too small. It spares the second half of the file
// unless it may shorten it, since that half may still be changing.
func (s *Scene) harm(n *cluster.Node, file store.LogFile, mayShorten bool) (w wound, how string) {
	path := filepath.Join(n.DataDir, file.Name())
	original, err := os.ReadFile(path)
	if len(original) < 2*faultfs.SectorSize {
		s.must(unlessExpired(err))
		return w, ""
	}
	at, choice := s.Rand.IntN(len(original)), s.Rand.IntN(4)
	if !mayShorten {
		at, choice = at/2, choice%2
	}
	switch choice {
	case 0:
		how, err = "flipped a bit", overwrite(path, at, []byte{original[at] ^ 1<<s.Rand.IntN(8)})
	case 1:
		how, err = "zeroed a sector", overwrite(path, at, make([]byte, min(faultfs.SectorSize, len(original)-at)))
	case 2:
		how, err = "truncated", os.Truncate(path, int64(at))
	default:
		how, at, err = "deleted", 0, os.Remove(path)
	}
	if s.must(unlessExpired(err)); err != nil {
		return w, ""
	}
	return wound{n, file, original}, fmt.Sprintf("%s: %s at byte %d of %d.%s", n.Name, how, at, file.First, file.Kind)
}

func unlessExpired(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func overwrite(path string, at int, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, int64(at))
	return errors.Join(err, f.Close())
}

func (s *Scene) awaitRepair(wounds []wound) {
	for _, w := range wounds {
		s.Await(s.ctx, fmt.Sprintf("%s to repair %s", w.node.Name, w.file.Name()), func() bool {
			sleep(s.ctx, 40*time.Millisecond)
			return s.repaired(w)
		})
	}
}

// repaired reports whether the file has its old bytes again, or the log has moved past it. An open segment
// may instead have had uncommitted entries replaced, and then it equals a peer's.
func (s *Scene) repaired(w wound) bool {
	if status, err := w.node.Status(s.ctx); err == nil && status.FirstIndex > w.file.First {
		return true
	}
	now, err := os.ReadFile(filepath.Join(w.node.DataDir, w.file.Name()))
	peer := without(s.Cluster.Nodes, nodes{w.node})[0]
	other, otherErr := os.ReadFile(filepath.Join(peer.DataDir, w.file.Name()))
	if w.file.Kind == store.KindCheckpoint && errors.Is(err, fs.ErrNotExist) && errors.Is(otherErr, fs.ErrNotExist) {
		return true // it has been pruned
	}
	return err == nil && (bytes.HasPrefix(now, w.original) || otherErr == nil && bytes.Equal(now, other))
}

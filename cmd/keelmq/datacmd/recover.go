package datacmd

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// Recovery is a plan to start a new group from one member's folder.
type Recovery struct {
	*Report
	Name string `json:"name"`
	// Seats is the new group. It may be changed before Run.
	Seats []raftlog.Seat `json:"seats"`

	folder *Folder
}

// PlanRecovery verifies the folder and changes nothing. name is needed only if
// the folder's identity is damaged.
func (f *Folder) PlanRecovery(ctx context.Context, name string, progress Progress) (*Recovery, error) {
	switch {
	case f.Manifest != nil:
		return nil, fmt.Errorf("%s is a backup, not a data folder: use keelmq restore", f.Dir)
	case name == "" && f.Owner.Name == "":
		return nil, fmt.Errorf("%s no longer says whose it is: give the member's name with --id", f.Dir)
	case name == "":
		name = f.Owner.Name
	case f.Owner.Name != "" && name != f.Owner.Name:
		return nil, fmt.Errorf("%s belongs to member %s, not to %s: check --id and --data", f.Dir, f.Owner.Name, name)
	}
	report, err := f.Verify(ctx, progress)
	if err != nil {
		return nil, err
	}
	if report.Last == 0 {
		return nil, fmt.Errorf("%s has no entry that can be read: use another member's folder, or restore a backup", f.Dir)
	}
	return &Recovery{Report: report, Name: name, Seats: slices.Clone(report.Members), folder: f}, nil
}

// Risks says, a sentence each, what the recovery may lose or bring back.
func (r *Recovery) Risks() []string {
	risks := []string{fmt.Sprintf("Whatever the group acknowledged after entry %d is lost: messages, offsets and settings. "+
		"Later messages take the same queue offsets. If other folders survive, use the one for which keelmq verify shows the highest term, then entry.", r.Last)}
	if r.Last < r.Synced {
		risks = append(risks, fmt.Sprintf("Entries %d to %d lie behind damage, and are deleted.", r.Last+1, r.Synced))
	}
	if r.Last > r.Committed {
		risks = append(risks, fmt.Sprintf("Entries %d to %d are kept, though they may never have been acknowledged.", r.Committed+1, r.Last))
	}
	for _, fault := range r.Faults {
		if file, ok := store.ParseLogFile(filepath.Base(fault.Path)); ok && file.First < r.folder.lastSealedEnd() {
			risks = append(risks, fmt.Sprintf("%s is damaged: %s. Unless the node can rebuild it, no new member catches up until retention has taken it.",
				fault.Path, fault.Detail))
		}
	}
	return append(risks, "The old members can never rejoin with their data. Stop them first: a majority of them would go on as a second group.")
}

// lastSealedEnd returns the entry that follows the newest checkpoint.
func (f *Folder) lastSealedEnd() (first uint64) {
	for _, file := range f.log.Files {
		if file.Kind == store.KindCheckpoint {
			first = file.First
		}
	}
	return first
}

// Run carries the plan out. The folder must still be open.
func (r *Recovery) Run() error { return raftlog.Refound(r.folder.Dir, r.Name, r.Seats, time.Now()) }

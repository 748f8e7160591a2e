// Package backup gives admins the committed log and its base checkpoint, to copy.
//
// Invariants:
//   - Only committed entries are given out, and each is checked first.
//   - Every read names the group whose log it wants, so a copy never mixes two.
package backup

import (
	"errors"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// partSize bounds a Part. Only a checkpoint or a single entry can need several.
const partSize = 2 << 20

// Source is one node's log, as backups see it.
type Source struct {
	replica *fsm.Replica
	groupID func() string
}

// New returns the Source of a replica. groupID gives the random ID that its group was founded with.
func New(replica *fsm.Replica, groupID func() string) *Source { return &Source{replica, groupID} }

// Reader reads for one admin's request.
type Reader struct{ source *Source }

// Open is the only way to a Reader. It takes an admin, since the log has every message and secret.
func (s *Source) Open(who access.Principal) (Reader, error) {
	if err := who.Needs(acl.Admin); err != nil {
		return Reader{}, err
	}
	return Reader{s}, nil
}

// Range is the part of a group's log that is committed and retained.
type Range struct {
	Group       string
	First, Last uint64
	// End is the position after the last entry.
	End int64
}

// Range returns what there is to copy.
func (r Reader) Range() (Range, error) {
	replica := r.source.replica
	log := replica.Log()
	// In this order, the range holds the command that made First the first.
	first := log.First()
	var last store.Entry
	err := log.ReadWhole(func() (err error) {
		last, err = log.Entry(replica.Applied())
		return err
	})
	return Range{Group: r.source.groupID(), First: first, Last: last.Index, End: last.End()}, err
}

// Request asks for something that begins at the entry Index, without its first Skip bytes.
type Request struct {
	Group       string
	Index, Skip int64
}

// Part is some bytes of an answer that has Size bytes in all.
type Part struct {
	Data []byte
	Size int
}

// Entries returns some committed entries, as store.EncodeEntries writes them.
func (r Reader) Entries(request Request) (Part, error) {
	replica := r.source.replica
	return r.read(request, func(index uint64) ([]byte, error) {
		// Read first: an entry that is not committed yet may be replaced meanwhile.
		committed := replica.Applied()
		entries, err := replica.Log().Entries(index, partSize/2)
		if err != nil {
			return nil, err
		}
		return store.EncodeEntries(entries[:min(uint64(len(entries)), committed-index+1)])
	})
}

// Checkpoint returns the checkpoint before an entry. It serves only the base, which is what a copy starts from.
func (r Reader) Checkpoint(request Request) (Part, error) {
	log := r.source.replica.Log()
	return r.read(request, func(index uint64) ([]byte, error) {
		if index == 1 || index != log.First() {
			return nil, store.ErrNotFound
		}
		_, file, err := log.Checkpoint(index)
		return file, err
	})
}

func (r Reader) read(request Request, load func(index uint64) ([]byte, error)) (Part, error) {
	replica := r.source.replica
	switch {
	case request.Index < 1 || request.Skip < 0:
		return Part{}, message.Errorf(message.Invalid, "index must be at least 1, and skip at least 0")
	case request.Group != r.source.groupID():
		return Part{}, message.Errorf(message.Forbidden, "this is not the group whose log was asked for")
	case uint64(request.Index) > replica.Applied():
		return Part{}, message.Errorf(message.Unavailable, "entry %d is not committed here yet", request.Index)
	}
	var whole []byte
	err := replica.Log().ReadWhole(func() (err error) {
		whole, err = load(uint64(request.Index))
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return Part{}, message.Errorf(message.NotFound, "retention has taken entry %d", request.Index)
	}
	rest := whole[min(request.Skip, int64(len(whole))):]
	return Part{Data: rest[:min(len(rest), partSize)], Size: len(whole)}, err
}

package raftlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// LockFolder creates dir if need be, and keeps nodes and other tools out of it.
func LockFolder(dir string) (io.Closer, error) { return lockFolder(dir) }

// Owner says whose a data folder is.
type Owner struct {
	Name, Group string
}

// ReadOwner returns the owner of a locked folder, which has no name if no node
// has used it. With a *store.DamageError it returns what it could still read.
func ReadOwner(dir string) (Owner, error) {
	id, err := loadIdentity(store.OS{}, dir)
	if id.Sum != id.checksum() {
		return Owner{}, err
	}
	return Owner{Name: nameOf(id.ID), Group: id.Group}, err
}

// CheckVotes returns a *store.DamageError unless a locked folder's term can be
// read, and is at least that of its log.
func CheckVotes(dir string, logTerm uint64) error {
	_, p, _, err := readVotes(dir)
	if err == nil && p.term < logTerm {
		err = &store.DamageError{Path: filepath.Join(dir, votesName), Detail: fmt.Sprintf("its term %d is below the log's, %d", p.term, logTerm)}
	}
	return err
}

// Seat is a member as a configuration lists it.
type Seat struct {
	Name     string `json:"name"`
	PeerAddr string `json:"peerAddr,omitempty"`
	Voter    bool   `json:"voter"`
	// Observer marks a member that is never to get a vote.
	Observer bool `json:"observer,omitempty"`
}

// Seats decodes the data of a configuration entry, by name.
func Seats(configuration []byte) []Seat {
	byName := map[string]Seat{} // a wiped member and its successor share one
	if len(configuration) > 0 {
		for _, server := range raft.DecodeConfiguration(configuration).Servers {
			name, addr := nameOf(server.ID), decodeAddress(server.Address)
			byName[name] = Seat{name, addr.hostPort, server.Suffrage == raft.Voter, addr.observer}
		}
	}
	var seats []Seat
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		seats = append(seats, byName[name])
	}
	return seats
}

// Refound makes the whole log of a locked folder, up to any damage, the committed
// history of a new group. The folder becomes the member with this name, and the
// only voter. The other seats are held for blank nodes of their names, which a
// leader takes in as it does any wiped member.
//
// It only appends, since positions and checksums chain through the log. It may be
// repeated after a crash.
func Refound(dir, name string, seats []Seat, now time.Time) (err error) {
	// The identity goes first. From here on no old member is listened to, and none
	// can learn of the entries below, whose term the old group may have used too.
	id := newIdentity(name)
	id.Group = recoveredPrefix + randomName()
	if err := id.save(store.OS{}, dir); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, mistakeName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	replica, err := fsm.Open(fsm.Options{FS: store.OS{}, Dir: dir, Cut: true, Keep: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, replica.Close()) }()
	last := replica.Log().Last()
	if _, err := replica.Commit(last.Index); err != nil {
		return err
	}
	detach, err := replica.Detach()
	if err != nil {
		return err
	}
	term := last.Term + 1
	if err := resetVotes(dir, term); err != nil {
		return err
	}

	// It starts a segment, as the log may end with a sealed one.
	commands := append(make([]byte, fsm.EntryHeaderSize), detach.Elapse(0)...)
	fsm.FinishEntry(commands, now.UnixMilli(), true)
	err = replica.Append([]store.Entry{
		{Index: last.Index + 1, Term: term, Kind: fsm.EntryCommands, Data: commands},
		{Index: last.Index + 2, Term: term, Kind: fsm.EntryConfiguration, Data: raft.EncodeConfiguration(founders(id.ID, seats))},
	})
	if err == nil {
		_, err = replica.Commit(last.Index + 2)
	}
	return err
}

func founders(self raft.ServerID, seats []Seat) raft.Configuration {
	servers := []raft.Server{{ID: self, Address: addressOf(self, "")}}
	for _, seat := range seats {
		if seat.Name == nameOf(self) {
			servers[0].Address = addressOf(self, seat.PeerAddr)
			continue
		}
		nobody := newIdentity(seat.Name).ID
		addr := address{hostPort: seat.PeerAddr, observer: seat.Observer}
		servers = append(servers, raft.Server{Suffrage: raft.Nonvoter, ID: nobody, Address: addr.encode(nobody)})
	}
	return raft.Configuration{Servers: servers}
}

// resetVotes starts the file anew: it may be damaged, and no promise to the old group binds.
func resetVotes(dir string, term uint64) error {
	if err := createVotes(dir); err != nil {
		return err
	}
	v, err := openVotes(dir)
	if err != nil {
		return err
	}
	return errors.Join(v.SetUint64([]byte(keyTerm), term), v.file.Close())
}

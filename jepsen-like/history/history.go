// Package history is the record of one chaos run: what clients asked and were told, and what was done to
// the nodes meanwhile. All times count from the start of the run, on the harness's monotonic clock.
package history

import (
	"strings"
	"time"
)

// Outcome is what a client may conclude from an operation.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"  // it had no effect, and never will
	Unknown Outcome = "unknown" // it may take effect at any time after its start
)

// Kind is a type of operation.
type Kind string

// The kinds of operation, with the fields of Op that each uses.
const (
	Send         Kind = "send"          // Topic, Queue, Messages (placed if OK), Key (the message group)
	Pull         Kind = "pull"          // Topic, Queue, Offset, Next, Min, Max, Messages, Final
	CommitOffset Kind = "commit-offset" // Key, Value
	QueryOffset  Kind = "query-offset"  // Key, Value (0 for none)
	SetTopic     Kind = "set-topic"     // Key, Value (0 deletes)
	GetTopic     Kind = "get-topic"     // Key, Value (0 for none)
	Lock         Kind = "lock"          // Key, Holder, Value (1 if granted)
	Unlock       Kind = "unlock"        // Key, Holder
	Schedule     Kind = "schedule"      // Topic, Messages, Due: a timer, a retry or a dead letter
	Prepare      Kind = "prepare"       // Topic, Messages: a half message
	Commit       Kind = "commit"        // Topic, Messages
	Rollback     Kind = "rollback"      // Topic, Messages
	Produce      Kind = "produce"       // Topic, Key, Value (rises with each), Messages: an SDK send
	Consume      Kind = "consume"       // Key (the group), Topic, Queue, Messages: a call of an SDK handler
	Handle       Kind = "handle"        // Key (the group), Topic, Messages: an official consumer accepts (OK) or fails a message
	Receive      Kind = "receive"       // Key (the group), Topic, Queue, Messages, Value (the receipt), Due (they are hidden until then, at least)
	Hide         Kind = "hide"          // as Receive, for one message: a change of its invisible time
	Acknowledge  Kind = "acknowledge"   // as Hide, without Due
	Flood        Kind = "flood"         // Topic, Value (how many it left pending), Messages (the last): OK if it went on until refused
)

// The groups that Consume.
const (
	SharedGroup  = "shared"
	OrderedGroup = "ordered"
)

// Message is a message and, where known, its place.
type Message struct {
	ID       string `json:"id"`
	Offset   int64  `json:"offset"`
	Position int64  `json:"position,omitempty"`
}

// Op is one request of one client.
type Op struct {
	Kind    Kind          `json:"kind"`
	Client  string        `json:"client"`
	Node    string        `json:"node,omitempty"`
	Start   time.Duration `json:"start"`
	End     time.Duration `json:"end"`
	Outcome Outcome       `json:"outcome"`
	Error   string        `json:"error,omitempty"`
	// BadReply is set for a reply that this request should never get.
	BadReply bool `json:"badReply,omitempty"`

	Topic    string        `json:"topic,omitempty"`
	Queue    int32         `json:"queue,omitempty"`
	Messages []Message     `json:"messages,omitempty"`
	Offset   int64         `json:"offset,omitempty"`
	Next     int64         `json:"next,omitempty"`
	Min      int64         `json:"min,omitempty"`
	Max      int64         `json:"max,omitempty"`
	Final    bool          `json:"final,omitempty"` // part of the last, whole read of the healed group
	Due      time.Duration `json:"due,omitempty"`
	Key      string        `json:"key,omitempty"`
	Value    int64         `json:"value,omitempty"`
	Holder   string        `json:"holder,omitempty"`
}

// What a refusal says of its cause.
const (
	FullDisk     = "the disk of "
	PendingLimit = "pending"
)

// RefusedFor reports whether the operation failed with a cause that has those words.
func (op *Op) RefusedFor(cause string) bool {
	return op.Outcome == Failed && strings.Contains(op.Error, cause)
}

// Fault is one injected fault.
type Fault struct {
	Name   string        `json:"name"`
	Family string        `json:"family"`
	Detail string        `json:"detail"`
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
}

// Wait is a time during which the group owed progress.
type Wait struct {
	For   string        `json:"for"`
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
	Met   bool          `json:"met"`
}

// Leader is the first sight of a node leading in a term.
type Leader struct {
	At   time.Duration `json:"at"`
	Node string        `json:"node"`
	Term uint64        `json:"term"`
}

// Exit is a node ending by itself, or badly after SIGTERM.
type Exit struct {
	At    time.Duration `json:"at"`
	Node  string        `json:"node"`
	Cause string        `json:"cause"`
	// Excused is set if its disk had been made to fail.
	Excused bool `json:"excused"`
}

// QueueID names a queue.
type QueueID struct {
	Topic string
	Queue int32
}

// Replica is one node's data folder, read on its own after the run.
type Replica struct {
	Node    string                `json:"node"`
	Error   string                `json:"error,omitempty"`
	Applied uint64                `json:"applied"`
	Digest  string                `json:"digest"`
	Queues  map[QueueID][]Message `json:"-"`
}

// Settings is what clients and checkers must know of a run.
type Settings struct {
	Nodes int `json:"nodes"`
	// RoundTrip is the time added between every two nodes.
	RoundTrip time.Duration `json:"roundTrip"`
	// Retention is the nodes' --retention, or 0 for the default, which no run lasts.
	Retention time.Duration `json:"retention"`
	// RetentionSize is the nodes' --retention-size, or 0.
	RetentionSize int64 `json:"retentionSize"`
	// Duration is for how long new faults are started.
	Duration time.Duration `json:"duration"`
	// LockTrust is how long a client relies on a lock after asking for it.
	LockTrust time.Duration `json:"lockTrust"`
	// FailingGroups lists the groups that Handle messages, with the topic that they read.
	FailingGroups map[string]string `json:"failingGroups,omitempty"`
	// PopGroups has the groups that Receive, by name.
	PopGroups map[string]PopGroup `json:"popGroups,omitempty"`
}

// PopGroup is a group that consumes a topic by POP.
type PopGroup struct {
	Topic string `json:"topic"`
	// Orderly keeps the order of each message group.
	Orderly bool `json:"orderly,omitempty"`
}

// Expires reports whether retention may take messages during the run.
func (s Settings) Expires() bool { return s.Retention > 0 || s.RetentionSize > 0 }

// History is a whole run.
type History struct {
	Settings
	// Complete is set if every queue got its final read.
	Complete bool `json:"complete"`

	Ops     []Op          `json:"-"` // in order of End
	Faults  []Fault       `json:"faults"`
	Clocks  []ClockChange `json:"clocks"`
	Waits   []Wait        `json:"waits"`
	Leaders []Leader      `json:"leaders"`
	Exits   []Exit        `json:"exits"`
	// RolledBack names a node for each time that its folder was replaced with an older copy.
	RolledBack []string  `json:"rolledBack"`
	Replicas   []Replica `json:"replicas"`
}

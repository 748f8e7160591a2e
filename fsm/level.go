package fsm

import "fmt"

// A level is a set of commands: those of the level before, and those that one release
// added. A group's level is in its state, and its log has no command of a higher one.
const (
	// firstLevel is that of a group that has never raised its level.
	firstLevel = 1
	// Level is the highest that this program knows.
	Level = 1
)

// kindLevels has the level of each kind of command that is not of the first level.
var kindLevels = map[kind]int{}

const kindRaiseLevel kind = 127

// Level returns the level that a group needs before these commands may enter its log.
func (c Commands) Level() int {
	highest := firstLevel
	for f, rest, ok := nextFrame(c); ok; f, rest, ok = nextFrame(rest) {
		highest = max(highest, kindLevels[f.kind()])
	}
	return highest
}

// RaiseLevel records that every member knows a level. It is itself of the first level,
// so a program that is too old for what follows it can tell.
type RaiseLevel struct {
	Level int `json:"level"`
}

func (RaiseLevel) kind() kind { return kindRaiseLevel }

func (c RaiseLevel) apply(a *applier) Outcome {
	if c.Level <= max(a.Level, firstLevel) {
		return Unchanged
	}
	a.Level = c.Level
	return Done
}

// Level returns the group's level. It takes no lock.
func (r *Replica) Level() int { return max(int(r.level.Load()), firstLevel) }

// CheckLevel returns an error if a program that knows one level is too old for a group's.
func CheckLevel(group, known int) error {
	if group > known {
		return fmt.Errorf("this keelmq is too old for its group, which uses commands of level %d while it knows level %d: upgrade it", group, known)
	}
	return nil
}

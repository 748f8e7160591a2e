package check

import (
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

const searchLimit = time.Minute

func writes(op *history.Op) bool {
	return op.Kind == history.CommitOffset || op.Kind == history.SetTopic
}

// register starts at 0. An operation's Input is its *history.Op.
var register = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		op := input.(*history.Op)
		return writes(op) || op.Value == state.(int64), op.Value
	},
}

// registers: each consumer offset and each topic is linearizable.
func (c *checker) registers() {
	byKey := map[string]evidence{}
	for op := range c.Of(history.CommitOffset, history.QueryOffset, history.SetTopic, history.GetTopic) {
		if op.Outcome == history.OK || op.Outcome == history.Unknown && writes(op) {
			byKey[op.Key] = append(byKey[op.Key], op)
		}
	}
	for key, ops := range byKey {
		switch linearize(ops, math.MaxInt64) {
		case porcupine.Unknown:
			c.reportAt(0, Inconclusive, "the search for an order of the operations on %s ran out of time", key)
		case porcupine.Illegal:
			// The culprit is the read with which the history first becomes illegal.
			first, _ := slices.BinarySearchFunc(ops, porcupine.Illegal, func(op *history.Op, want porcupine.CheckResult) int {
				if linearize(ops, op.End) == want {
					return 1
				}
				return -1
			})
			first = min(first, len(ops)-1)
			latest := slices.Clone(ops[max(0, first-7) : first+1])
			slices.Reverse(latest)
			c.report(NotLinearizable, latest, "%s read as %d, which no order of the operations explains", key, ops[first].Value)
		}
	}
}

// linearize judges ops without the reads that ended after until.
func linearize(ops evidence, until time.Duration) porcupine.CheckResult {
	lastRead := map[int64]time.Duration{}
	for _, op := range ops {
		if !writes(op) && op.End <= until {
			lastRead[op.Value] = op.End
		}
	}
	var operations []porcupine.Operation
	for _, op := range ops {
		o := porcupine.Operation{Input: op, Call: int64(op.Start), Return: int64(op.End)}
		if op.Outcome == history.Unknown {
			o.Return = math.MaxInt64
		}
		// An unknown write that nobody can have read may as well come last, and would only slow the search.
		unread := op.Outcome == history.Unknown && lastRead[op.Value] < op.Start
		if !unread && (writes(op) || op.End <= until) {
			operations = append(operations, o)
		}
	}
	return porcupine.CheckOperationsTimeout(register, operations, searchLimit)
}

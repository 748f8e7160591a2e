package fsm_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/message"
)

var popped = fsm.GroupQueue{Group: "billing", Topic: "orders"}

// popModel is one group in one queue, kept in the plainest way.
type popModel struct {
	end, next, offset int64
	inFlight          map[int64]fsm.InFlight
}

// earlier returns the last message in flight before m that has its key.
func (p *popModel) earlier(m fsm.InFlight) (offset int64, found bool) {
	for _, other := range p.inFlight {
		if m.Key != 0 && other.Key == m.Key && other.Offset < m.Offset {
			offset, found = max(offset, other.Offset), true
		}
	}
	return offset, found
}

func (p *popModel) messages() (all []fsm.InFlight) {
	keys := map[uint64]bool{}
	for _, offset := range slices.Sorted(maps.Keys(p.inFlight)) {
		m := p.inFlight[offset]
		m.Behind, keys[m.Key] = keys[m.Key], m.Key != 0
		all = append(all, m)
	}
	return all
}

func (p *popModel) settle() {
	p.offset = slices.Min(slices.AppendSeq([]int64{p.next}, maps.Keys(p.inFlight)))
}

func (p *popModel) outcome(d fsm.Delivery) fsm.Outcome {
	m, found := p.inFlight[d.Offset]
	switch {
	case found && m.Receipt == d.Receipt:
		return fsm.Done
	case !found && d.Offset < p.next:
		return fsm.Unchanged
	}
	return fsm.Stale
}

func messagesIn(flights func(func(fsm.Flight) bool)) (all []fsm.InFlight) {
	for flight := range flights {
		all = slices.AppendSeq(all, flight.All)
	}
	return all
}

func TestPopAgainstAModel(t *testing.T) {
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		dir := newDir()
		r := open(t, faultfs.New(), dir)
		defer func() { require.NoError(t, r.Close()) }()
		do := func(commands fsm.Commands) []fsm.Result { return commit(t, r, 1, false, commands) }
		do(fsm.Encode(putTopic(popped.Topic, 1), fsm.StartPop{Group: popped.Group, Topic: popped.Topic, Created: 1, Offsets: map[int32]int64{0: 0}}))

		model, now, receipt := popModel{inFlight: map[int64]fsm.InFlight{}}, int64(1), int32(0)
		// span draws neighbouring offsets, of which some may be outside the flight.
		span := func(t *rapid.T, most int64) (offsets []int64) {
			first, step := rapid.Int64Range(model.offset-1, model.next).Draw(t, "first"), rapid.Int64Range(1, 2).Draw(t, "step")
			for i := range rapid.Int64Range(1, most).Draw(t, "count") {
				offsets = append(offsets, first+i*step)
			}
			return offsets
		}
		// each applies one command for each offset of a span, a few of them with a wrong receipt.
		each := func(t *rapid.T, add func(fsm.Commands, fsm.Delivery) fsm.Commands, apply func(fsm.InFlight)) {
			var commands fsm.Commands
			var want []fsm.Result
			for _, offset := range span(t, 90) {
				d := fsm.Delivery{GroupQueue: popped, Offset: offset, Receipt: model.inFlight[offset].Receipt}
				if offset%11 == now%11 {
					d.Receipt++
				}
				commands, want = add(commands, d), append(want, fsm.Result{Outcome: model.outcome(d)})
				if model.outcome(d) == fsm.Done {
					apply(model.inFlight[offset])
					model.settle()
				}
			}
			require.Equal(t, want, do(commands))
		}
		admit := func(t *rapid.T) {
			count, keys := rapid.Int64Range(1, 100).Draw(t, "count"), rapid.Int64Range(1, 9).Draw(t, "keys")
			var commands fsm.Commands
			for ; model.end < model.next+count; model.end++ {
				commands = commands.Append(&message.Record{Topic: popped.Topic})
			}
			admission := fsm.Admission{QueueID: 1, From: model.next, To: model.next + count}
			for offset := admission.From; offset < admission.To; offset++ {
				if offset%13 != 0 {
					m := fsm.InFlight{Offset: offset, Key: uint64(offset % keys), Until: now}
					admission.Messages, model.inFlight[offset] = append(admission.Messages, m), m
				}
			}
			results := do(commands.Admit(popped, now, &admission).Admit(popped, now, &admission))
			require.Equal(t, []fsm.Result{{Outcome: fsm.Done}, {Outcome: fsm.Stale}}, results[len(results)-2:])
			model.next = admission.To
			model.settle()
		}
		frozen, frozenMessages := r.Flights(), model.messages()

		t.Repeat(map[string]func(*rapid.T){
			"admit": admit,
			"deliver": func(t *rapid.T) {
				receipt, now = receipt+1, now+rapid.Int64Range(0, 9).Draw(t, "wait")
				lease, offsets := fsm.Lease{Now: now, Until: now + 5, Receipt: receipt, Holder: uint64(receipt % 3)}, span(t, fsm.MaxDelivered)
				var want int64
				for i, offset := range offsets {
					m, found := model.inFlight[offset]
					if earlier, behind := model.earlier(m); !found || m.Until > now || behind && model.inFlight[earlier].Receipt != receipt {
						continue
					}
					if !m.Suspended {
						m.Attempts++
					}
					m.Until, m.Receipt, m.Holder, m.Suspended = lease.Until, receipt, lease.Holder, false
					model.inFlight[offset], want = m, want|1<<i
				}
				require.Equal(t, want, do(fsm.Commands{}.Deliver(popped, 1, lease, offsets))[0].Offset)
				model.settle()
			},
			"acknowledge": func(t *rapid.T) {
				each(t, fsm.Commands.Acknowledge, func(m fsm.InFlight) { delete(model.inFlight, m.Offset) })
			},
			"hide": func(t *rapid.T) {
				h := fsm.Hiding{Now: now, Until: now + rapid.Int64Range(0, 9).Draw(t, "for"), Renew: rapid.Bool().Draw(t, "renew"), Suspend: rapid.Bool().Draw(t, "suspend")}
				each(t, func(c fsm.Commands, d fsm.Delivery) fsm.Commands { return c.Hide(d, h) }, func(m fsm.InFlight) {
					m.Until, m.Suspended = h.Until, h.Suspend
					if !h.Renew {
						m.Holder = 0
					}
					model.inFlight[m.Offset] = m
				})
			},
			"commit as a pull consumer": func(t *rapid.T) {
				if model.offset == model.next {
					t.Skip()
				}
				offset, want := rapid.Int64Range(model.offset-1, min(model.offset+20, model.next-1)).Draw(t, "offset"), fsm.Stale
				if offset >= model.offset {
					maps.DeleteFunc(model.inFlight, func(at int64, _ fsm.InFlight) bool { return at < offset })
					model.offset, want = offset, fsm.Done
				}
				require.Equal(t, want, do(fsm.Commands{}.CommitOffset(popped.Group, popped.Topic, 0, offset))[0].Outcome)
			},
			"upheaval": func(t *rapid.T) {
				switch rapid.IntRange(0, 9).Draw(t, "kind") {
				case 3:
					offset := rapid.Int64Range(0, model.end).Draw(t, "offset")
					do(fsm.Encode(fsm.ResetOffsets{Group: popped.Group, Topic: popped.Topic, Offsets: map[int32]int64{0: offset}}))
					model.next, model.offset, model.inFlight = offset, offset, map[int64]fsm.InFlight{}
				case 4, 5: // start again from a checkpoint
					commit(t, r, 1, true, fsm.Encode(fsm.Restored{}))
					_, before := r.Digest()
					require.NoError(t, r.Close())
					r = open(t, faultfs.New(), dir)
					_, after := r.Digest()
					require.Equal(t, before, after)
				default:
					require.True(t, slices.Equal(frozenMessages, messagesIn(frozen)), "a snapshot has changed")
					frozen, frozenMessages = r.Flights(), model.messages()
				}
			},
			"": func(t *rapid.T) {
				var due, wantDue []int64
				wantNext, undelivered := int64(fsm.Never), int64(0)
				for _, m := range model.messages() {
					if got, _ := r.Standing(popped.Delivery(m)); got != m {
						t.Fatalf("got %+v, want %+v", got, m)
					}
					if m.Receipt == 0 {
						undelivered++
					}
					if !m.Behind && m.Until <= now {
						wantDue = append(wantDue, m.Offset)
					} else if !m.Behind {
						wantNext = min(wantNext, m.Until)
					}
				}
				require.Equal(t, wantNext, r.EachDue(popped, now, func(m fsm.InFlight) bool {
					due = append(due, m.Offset)
					return true
				}))
				slices.Sort(due)
				require.Equal(t, wantDue, due)
				require.Equal(t, model.offset, r.GroupOffset(popped).Offset)
				require.Equal(t, fsm.PopUsage{Cursors: 1, InFlight: int64(len(model.inFlight)), Undelivered: undelivered}, r.PopUsage(popped.Group, ""))
				require.Equal(t, int64(len(model.inFlight)), r.PopTotals().InFlight)
			},
		})
	})
}

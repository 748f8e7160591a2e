package popping

import (
	"errors"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/quotas"
	"github.com/keelmq/keelmq/message"
)

// The most memory that a message in flight and a cursor take, with their part of a checkpoint.
const messageMemory, cursorMemory = 128, 1024

const limitAdvice = "acknowledge the messages that have been received"

func (p *Popping) newQuota() *quotas.Quota {
	return &quotas.Quota{
		Limit: p.opts.Memory, What: "messages in flight", Advice: limitAdvice, Settle: p.lead.Barrier,
		Count: func(visit func(string, int)) {
			for _, group := range p.replica.AllGroups() {
				usage := p.replica.PopUsage(group, "")
				visit(group, int(usage.InFlight*messageMemory+usage.Cursors*cursorMemory))
			}
		},
	}
}

// reserve takes memory from the quota. A refusal is Busy, since acknowledgements end it.
func (p *Popping) reserve(who access.Principal, group string, size int) error {
	err := p.quota.Take(who, group, size)
	if refusal, refused := errors.AsType[*message.Error](err); refused && refusal.Kind == message.Forbidden {
		return &message.Error{Kind: message.Busy, Reason: refusal.Reason}
	}
	return err
}

// roomInFlight returns how many more messages a group may have in flight, or enough for any plan.
func (p *Popping) roomInFlight(group string, uncommitted int) int {
	room := p.opts.MaxInFlight - int64(uncommitted)
	if all := p.replica.PopTotals().InFlight; room-all >= maxAdmitted {
		return maxAdmitted
	}
	return int(min(room-p.replica.PopUsage(group, "").InFlight, maxAdmitted))
}

func (p *Popping) atLimit(group string) error {
	return message.Errorf(message.Busy, "group %s has %d messages in flight, which is its limit: %s", group, p.opts.MaxInFlight, limitAdvice)
}

// maxUndelivered is how many messages may wait behind others of their message groups, in one of a topic's
// queues. They leave most of the group's room to those that are delivered.
func (p *Popping) maxUndelivered(queues int) int64 {
	const groupsShare = 2 // see memory.MayGrow
	return max(min(p.opts.MaxInFlight, p.opts.Memory/groupsShare/messageMemory)/2/int64(queues), 1)
}

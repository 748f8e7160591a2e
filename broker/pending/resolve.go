package pending

import (
	"encoding/json"
	"errors"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// An operator's decisions each act on one page, and return a Page that only counts what
// they changed. They may be repeated: they act only on what is still pending, and was so
// before the query's End.

// CancelTimers drops delayed messages and retries.
func (p *Pending) CancelTimers(who access.Principal, query Query) (Page, error) {
	if err := who.Needs(acl.Admin); err != nil {
		return Page{}, err
	}
	r := p.resolution(query, cancel)
	r.timers(func(h fsm.Handle, certain bool) bool {
		r.act(h, certain)
		return true
	})
	r.page.TimerCount = r.finish("cancel")
	return r.page, r.err
}

// RollBackHalves rolls transactions back, as their producer would.
func (p *Pending) RollBackHalves(who access.Principal, query Query) (Page, error) {
	return p.decideHalves(who, query, "rollback", cancel)
}

// CommitHalves commits transactions with the command that commit adds. One that is damaged stays pending.
func (p *Pending) CommitHalves(who access.Principal, query Query, commit func(fsm.Commands, *message.Record, fsm.Handle) fsm.Commands) (Page, error) {
	return p.decideHalves(who, query, "commit", func(r *resolution, h fsm.Handle) error {
		record, err := p.Read(r.records, h)
		switch {
		case err == nil:
			return r.entry.Add(commit(r.entry.Commands, &record, h))
		case errors.Is(err, store.ErrNotFound), errors.Is(err, fsm.ErrLost), IsDamage(err):
			return nil
		}
		return err
	})
}

func (p *Pending) decideHalves(who access.Principal, query Query, name string, decide decision) (Page, error) {
	if err := who.Needs(acl.Admin); err != nil {
		return Page{}, err
	}
	r := p.resolution(query, decide)
	r.halves(func(h fsm.Half, certain bool) { r.act(h.Handle, certain) })
	r.page.TransactionCount = r.finish(name)
	return r.page, r.err
}

// decision adds the command for one pending message.
type decision func(*resolution, fsm.Handle) error

func cancel(r *resolution, h fsm.Handle) error { return r.entry.Add(r.entry.Commands.Cancel(h)) }

// resolution is a search that applies a decision to what it finds.
type resolution struct {
	*search
	decide decision
	entry  *Writer
	err    error
}

func (p *Pending) resolution(query Query, decide decision) *resolution {
	return &resolution{search: p.search(query), decide: decide, entry: p.Writer()}
}

func (r *resolution) act(h fsm.Handle, certain bool) {
	matches := certain
	if !certain {
		_, _, matches = r.read(h)
	}
	if matches {
		r.err = r.decide(r, h)
	}
	if r.err != nil {
		r.pause()
	}
}

// finish commits what is left, and returns how many messages were resolved.
func (r *resolution) finish(action string) int {
	if r.err == nil {
		r.err = r.entry.Flush()
	}
	if r.entry.done > 0 {
		filter, _ := json.Marshal(r.filter) // plain data
		r.source.opts.Logger.Info("an operator resolved pending messages", "action", action, "count", r.entry.done, "filter", string(filter))
	}
	return r.entry.done
}

package remotingfront

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// groupRequest is the body of UpdateGroup: the settings, and what this broker cannot keep.
type groupRequest struct {
	remoting.GroupConfig
	Subscriptions []struct{} `json:"subscriptionDataSet"`
}

func (r *groupRequest) check() error {
	if len(r.Subscriptions) > 0 {
		return message.Errorf(message.Invalid, "subscriptionDataSet is not supported: a group's subscriptions are those of its consumers")
	}
	return nil
}

func (s *session) updateGroup(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	body := groupRequest{GroupConfig: remoting.DefaultGroupConfig("")}
	if err := remoting.Unmarshal(request.Body, &body); err != nil {
		return nil, rightsFirst(who.Needs(acl.Admin), err)
	}
	if err := body.check(); err != nil {
		return nil, rightsFirst(who.Needs(acl.Admin), err)
	}
	return nil, s.subjects.Groups.Update(who, fsm.GroupSettings(body.GroupConfig))
}

func (s *session) deleteGroup(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	header := remoting.DecodeDeleteGroup(request)
	return nil, s.subjects.Groups.Delete(who, header.Group, header.Offsets)
}

func (s *session) groupConfig(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	settings, err := s.subjects.Groups.Get(who, request.Fields.Get("group"))
	return remoting.JSONReply(remoting.GroupConfig(settings)), err
}

func (s *session) allGroupConfigs(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	table := remoting.GroupTable{Groups: map[string]remoting.GroupConfig{}, Version: remoting.DataVersion{Timestamp: s.front.replica.LastEntryTime()}}
	all, err := s.subjects.Groups.List(who)
	for _, settings := range all {
		table.Groups[settings.Name] = remoting.GroupConfig(settings)
	}
	return remoting.JSONReply(table), err
}

func decodeLocks(request *remoting.Command) (groups.LockRequest, error) {
	var body remoting.LockRequest
	err := remoting.Unmarshal(request.Body, &body)
	return groups.LockRequest{Group: body.Group, ClientID: body.ClientID, Queues: convert.StoredQueues(body.Queues)}, err
}

func (s *session) lock(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	locks, err := decodeLocks(request)
	if err != nil {
		return nil, err
	}
	result, err := s.subjects.Groups.Lock(who, locks)
	if result.OverQuota != nil {
		s.noteInPassing(remoting.LockQueues, locks.Group, "", result.OverQuota)
	}
	// Clients cannot read a null there.
	return remoting.JSONReply(remoting.LockResult{Queues: append([]remoting.Queue{}, convert.WireQueues(result.Held)...)}), err
}

func (s *session) unlock(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	locks, err := decodeLocks(request)
	if err != nil {
		return nil, err
	}
	return nil, s.subjects.Groups.Unlock(who, locks)
}

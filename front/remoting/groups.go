package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// groupSettings returns a group's settings. Groups are created on first use, so
// one that does not exist has the defaults.
func groupSettings(s *fsm.State, name string) fsm.GroupSettings {
	if g := s.Groups[name]; g != nil {
		return g.Config
	}
	return fsm.DefaultGroupSettings(name)
}

func (b *Broker) settingsOf(group string) (config fsm.GroupSettings) {
	b.replica.View(func(s *fsm.State) { config = groupSettings(s, group) })
	return config
}

// checkGroup refuses a group that its use could not create.
func (b *Broker) checkGroup(name string) error { return b.checkGroupFor(name, b.opts.AutoCreateGroups) }

func (b *Broker) checkGroupFor(name string, mayCreate bool) (err error) {
	b.replica.View(func(s *fsm.State) { err = checkGroupIn(s, name, mayCreate) })
	return err
}

func checkGroupIn(s *fsm.State, name string, mayCreate bool) error {
	if g := s.Groups[name]; g != nil && (mayCreate || !g.Deleted) {
		return nil
	}
	switch err := message.CheckGroup(name); {
	case err != nil:
		return err
	case !mayCreate && !isSystemGroup(name):
		return message.Errorf(message.NoGroup, "group %s does not exist, and this broker does not create groups on first use", name)
	}
	return nil
}

// isDeleted reports whether a group is kept only for its offsets, and must not be shown.
func (b *Broker) isDeleted(g *fsm.Group) bool { return g.Deleted && !b.opts.AutoCreateGroups }

func (s *session) updateGroup(request *remoting.Command) (*remoting.Command, error) {
	body := groupRequest{GroupConfig: remoting.DefaultGroupConfig("")}
	if err := remoting.Unmarshal(request.Body, &body); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.checkGroupFor(body.Name, true), body.check()); err != nil {
		return nil, err
	}
	if err := s.roomInGroup(body.Name, func(*fsm.Group) int { return 0 }); err != nil {
		return nil, err
	}
	changes := []fsm.Change{fsm.PutGroup{Config: fsm.GroupSettings(body.GroupConfig)}}
	retries, exists := s.topic(message.RetryTopicPrefix + body.Name)
	if exists && body.RetryQueues > 0 && body.RetryQueues != s.settingsOf(body.Name).RetryQueues {
		retries.ReadQueues, retries.WriteQueues = body.RetryQueues, body.RetryQueues
		if err := s.checkRoom(retries); err != nil {
			return nil, err
		}
		changes = append(changes, fsm.PutTopic{Config: retries})
	}
	return nil, s.lead.Change(changes...)
}

func (s *session) deleteGroup(request *remoting.Command) (*remoting.Command, error) {
	fields := request.Fields
	name := fields.Get("groupName")
	if err := message.CheckGroup(name); err != nil {
		return nil, err
	}
	// Its retries go with it, waiting or not, so that none reaches a new group of its name.
	retries := plainTopic(message.RetryTopicPrefix+name, 1)
	changes := []fsm.Change{fsm.DeleteTopic{Name: retries.Name}}
	if len(s.membersOf(name)) > 0 {
		changes = append(changes, fsm.PutTopic{Config: retries})
	}
	offsets := fields.Get("removeOffset") == "true" || fields.Get("cleanOffset") == "true"
	return nil, s.lead.Change(append(changes, fsm.DeleteGroup{Name: name, Mark: !s.opts.AutoCreateGroups, Offsets: offsets})...)
}

func (s *session) groupConfig(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("group")
	if err := s.checkGroup(name); err != nil {
		return nil, err
	}
	return remoting.JSONReply(remoting.GroupConfig(s.settingsOf(name))), nil
}

func (s *session) allGroupConfigs(*remoting.Command) (*remoting.Command, error) {
	table := remoting.GroupTable{Groups: map[string]remoting.GroupConfig{}}
	s.replica.View(func(state *fsm.State) {
		table.Version = remoting.DataVersion{Timestamp: state.Time}
		for name, g := range state.Groups {
			if !s.isDeleted(g) {
				table.Groups[name] = remoting.GroupConfig(g.Config)
			}
		}
	})
	return remoting.JSONReply(table), nil
}

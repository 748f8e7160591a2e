package remotingfront

import "github.com/keelmq/keelmq/remoting"

func (s *session) places(group string, topics ...string) []remoting.GroupQueue {
	return listOf(s.replica.GroupProgress(group, topics...), s.wireProgress)
}

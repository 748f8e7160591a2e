package main

import (
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/remoting"
)

// describeLevels lists the levels of commands that the members know, or returns "" if those that have told agree.
func describeLevels(members []remoting.MemberStatus) string {
	var told []string
	levels := map[int]bool{}
	for _, m := range members {
		if m.Level > 0 {
			told, levels[m.Level] = append(told, fmt.Sprintf("%s knows level %d", m.Name, m.Level)), true
		}
	}
	if len(levels) < 2 {
		return ""
	}
	return "new commands wait until all members are upgraded: " + strings.Join(told, ", ")
}

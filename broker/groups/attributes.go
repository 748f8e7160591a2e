package groups

import (
	"maps"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const priorityFactor = "priority.factor"

// PriorityFactor returns the percentage of a group's receives that drain a priority topic's highest queue first.
func PriorityFactor(settings fsm.GroupSettings) int {
	if percent, err := strconv.Atoi(settings.Attributes[priorityFactor]); err == nil {
		return percent
	}
	return 100
}

// changeAttributes returns a group's attributes after some changes. A name that starts with "-" is removed, and "+" is optional.
func changeAttributes(before, changes map[string]string) (map[string]string, error) {
	after := map[string]string{}
	maps.Copy(after, before)
	for name, value := range changes {
		if name, remove := strings.CutPrefix(name, "-"); remove {
			delete(after, name)
			continue
		}
		if strings.TrimPrefix(name, "+") != priorityFactor {
			return nil, message.Errorf(message.Invalid, "group attribute %.60q is not supported; only %s is", name, priorityFactor)
		}
		percent, err := strconv.Atoi(value)
		if err != nil || percent < 0 || percent > 100 {
			return nil, message.Errorf(message.Invalid, "group attribute %s=%.60q is not a percentage from 0 to 100", priorityFactor, value)
		}
		after[priorityFactor] = strconv.Itoa(percent)
	}
	if len(after) == 0 {
		return nil, nil
	}
	return after, nil
}

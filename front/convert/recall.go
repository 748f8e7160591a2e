package convert

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// RecallHandle names a timer in both protocols. It has the shape that the Java remoting
// client takes apart to find the broker.
func RecallHandle(brokerName, topic string, h fsm.Handle, uniqueKey string) string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d+%d %s", topic, brokerName, h.Due, h.Position, cmp.Or(uniqueKey, "-")))
}

// ParseRecallHandle returns the timer that a handle of this broker and topic names.
func ParseRecallHandle(brokerName, topic, handle string) (h fsm.Handle, err error) {
	var itsTopic, itsBroker string
	text, err := base64.URLEncoding.DecodeString(handle)
	if err == nil {
		_, err = fmt.Sscanf(string(text), "v1 %s %s %d+%d", &itsTopic, &itsBroker, &h.Due, &h.Position)
	}
	if err != nil || h.Due <= 0 || itsBroker != brokerName || itsTopic != topic {
		return h, message.Errorf(message.Invalid, "the recall handle is not one that this broker gave for this topic")
	}
	return h, nil
}

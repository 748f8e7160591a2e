package remoting

import "iter"

// Values of a Mode.
const (
	PullMode = "PULL"
	PopMode  = "POP"
)

// ConsumeModeRequest is the body of SetConsumeMode.
type ConsumeModeRequest struct {
	Topic string `json:"topic"`
	Group string `json:"consumerGroup"`
	Mode  Enum   `json:"mode"`
	// Shared, if above zero, narrows each consumer to its own queues and those of so many others.
	Shared int32 `json:"popShareQueueNum"`
}

// AssignmentRequest is the body of QueryAssignment.
type AssignmentRequest struct {
	Topic        string `json:"topic"`
	Group        string `json:"consumerGroup"`
	ClientID     string `json:"clientId"`
	Strategy     string `json:"strategyName"`
	MessageModel Enum   `json:"messageModel"`
}

// Assignments is the reply to QueryAssignment. With a nil list a client keeps what it has.
type Assignments struct {
	List []Assignment `json:"messageQueueAssignments"`
}

// Assignment is a queue, and how to consume it. A QueueID of -1 is all of a broker's.
type Assignment struct {
	Queue Queue `json:"messageQueue"`
	Mode  Enum  `json:"mode"`
}

// BatchAck is the body of BatchAckMessage.
type BatchAck struct {
	BrokerName string      `json:"brokerName"`
	Acks       []QueueAcks `json:"acks"`
}

// QueueAcks names some of the messages that one pop has had from one queue.
type QueueAcks struct {
	Group   string `json:"c"`
	Topic   string `json:"t"`
	Queue   int32  `json:"q"`
	Receipt int32  `json:"rq"`
	// Bits has one for each offset from Start on, the low bit of each byte first.
	Start int64  `json:"so"`
	Bits  []byte `json:"b"`
}

// Offsets yields those whose bits are set.
func (a QueueAcks) Offsets() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for i := range 8 * len(a.Bits) {
			if a.Bits[i/8]&(1<<(i%8)) != 0 && !yield(a.Start+int64(i)) {
				return
			}
		}
	}
}

package chaos

import (
	"errors"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/workload"
	"github.com/keelmq/keelmq/store"
)

// readReplica reads a stopped node's folder. A running follower would only relay the question to the leader.
func readReplica(n *cluster.Node, workloads []workload.Workload) history.Replica {
	result := history.Replica{Node: n.Name, Queues: map[history.QueueID][]history.Message{}}
	replica, err := fsm.Open(fsm.Options{FS: store.OS{}, Dir: n.DataDir})
	if err != nil {
		result.Error = err.Error()
		return result
	}
	result.Applied, result.Digest = replica.Digest()
	for _, w := range workloads {
		for topic, count := range w.Topics {
			for queue := range count {
				q := history.QueueID{Topic: topic, Queue: queue}
				messages, readErr := readQueue(replica, q)
				result.Queues[q], err = messages, errors.Join(err, readErr)
			}
		}
	}
	if err = errors.Join(err, replica.Close()); err != nil {
		result.Error = err.Error()
	}
	return result
}

func readQueue(replica *fsm.Replica, q history.QueueID) (all []history.Message, err error) {
	for offset := int64(0); ; {
		page, err := replica.Read(nil, fsm.Query{Topic: q.Topic, Queue: q.Queue, Offset: offset, MaxCount: 1024, MaxBytes: 1 << 20})
		if err != nil {
			return all, err
		}
		messages, err := workload.Decode(page.Records)
		next := max(page.Next, page.Min)
		if all = append(all, messages...); err != nil || next == offset {
			return all, err
		}
		offset = next
	}
}

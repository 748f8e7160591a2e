package workload

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const producerGroup = "chaos"

// The prefixes of the IDs of messages that are not of the usual sizes.
const (
	tinyPrefix = "tiny-"
	hugePrefix = "huge-"
	hugeSize   = 256 << 10
)

// body is the ID and then bytes that follow from it, so that any reader can tell a changed message.
// Most span a few disk sectors, and some many.
func body(id string) []byte {
	rng := rand.New(rand.NewPCG(hash(id), 0))
	size := rng.IntN(800)
	switch {
	case strings.HasPrefix(id, tinyPrefix):
		size = 0
	case strings.HasPrefix(id, hugePrefix):
		size = hugeSize
	case rng.IntN(100) == 0:
		size *= 30
	}
	data := append(make([]byte, 0, len(id)+1+size), id+" "...)
	for range size {
		data = append(data, byte(rng.Uint32()))
	}
	return data
}

// identify returns a message's ID. For a changed message, that is one that nobody sent.
func identify(data []byte) string {
	id, _, _ := bytes.Cut(data, []byte(" "))
	if !bytes.Equal(data, body(string(id))) {
		return fmt.Sprintf("damaged %.20q", id)
	}
	return string(id)
}

// Decode returns the messages in a page of records.
func Decode(records []byte) (messages []history.Message, err error) {
	for len(records) > 0 {
		var r message.Record
		if records, err = r.Decode(records); err != nil {
			return messages, err
		}
		messages = append(messages, history.Message{ID: identify(r.Body), Offset: r.QueueOffset, Position: r.Position})
	}
	return messages, nil
}

// sendRequest makes the request for op's messages: a batch, if there are several.
func sendRequest(op *history.Op, sysFlag int32, properties message.Properties) *remoting.Command {
	header := remoting.SendHeader{
		Group: producerGroup, Topic: op.Topic, Template: "none", TemplateQueues: 1, Queue: op.Queue, SysFlag: sysFlag, BornTime: time.Now().UnixMilli(),
	}
	if len(op.Messages) == 1 {
		id := op.Messages[0].ID
		header.Properties = properties.With(message.PropertyUniqueKey, id)
		return header.Command(remoting.SendMessageV2).WithBody(body(id))
	}
	request := header.Command(remoting.SendBatchMessage)
	for _, m := range op.Messages {
		item := message.BatchItem{Body: body(m.ID), Properties: properties.With(message.PropertyUniqueKey, m.ID)}
		request.Body = item.Append(request.Body)
	}
	return request
}

package remoting

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/message"
)

// Java's fastjson writes a map's keys in their own type: bare numbers, or whole
// objects. Marshal and Unmarshal translate between that and standard JSON.

// QueueTable is a map that Java writes with queues as its keys.
type QueueTable[V any] map[Queue]V

// MarshalText gives the standard JSON form of a Queue that is a map's key.
func (q queueKey) MarshalText() ([]byte, error) { return json.Marshal(Queue(q)) }

// UnmarshalText reverses MarshalText.
func (q *queueKey) UnmarshalText(text []byte) error { return json.Unmarshal(text, (*Queue)(q)) }

type queueKey Queue

// UnmarshalJSON reads the table once Unmarshal has quoted its keys.
func (t *QueueTable[V]) UnmarshalJSON(data []byte) error {
	var keyed map[queueKey]V
	if err := json.Unmarshal(data, &keyed); err != nil {
		return err
	}
	*t = make(QueueTable[V], len(keyed))
	for key, value := range keyed {
		(*t)[Queue(key)] = value
	}
	return nil
}

// MarshalOffsetTable returns {"offsetTable":{...}} with objects as keys, in the
// exact shape that the Go client takes apart by hand.
func MarshalOffsetTable[V any](table QueueTable[V]) []byte {
	out := []byte(`{"offsetTable":{`)
	for i, queue := range slices.SortedFunc(maps.Keys(table), Queue.Compare) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, Marshal(queue)...), ':'), Marshal(table[queue])...)
	}
	return append(out, "}}"...)
}

// Compare orders queues as clients do when they divide them.
func (q Queue) Compare(other Queue) int {
	return cmp.Or(cmp.Compare(q.Topic, other.Topic), cmp.Compare(q.BrokerName, other.BrokerName), cmp.Compare(q.QueueID, other.QueueID))
}

// Marshal encodes a body. Its type must be plain data, which cannot fail.
func Marshal[T any](body T) []byte {
	data, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return data
}

// Beyond freeObjects, a body's objects must have leastObjectSize bytes on average.
const freeObjects, leastObjectSize = 8192, 24

// Unmarshal decodes a body written by any client or broker. Its error is an
// *Error with code InvalidParameter.
func Unmarshal[T any](data []byte, body *T) error {
	quoted, objects := quoteKeys(data)
	// Each becomes a struct, so a body of empty ones would take thirty times its size.
	if objects > freeObjects+len(data)/leastObjectSize {
		return message.Errorf(message.Invalid, "the body has %d objects in %d bytes, so they lack their fields", objects, len(data))
	}
	if err := json.Unmarshal(quoted, body); err != nil {
		return message.Errorf(message.Invalid, "the body is not the expected JSON: %v", err)
	}
	return nil
}

// quoteKeys turns keys that are numbers or flat objects into strings, and counts the other objects.
func quoteKeys(data []byte) (out []byte, objects int) {
	out = make([]byte, 0, len(data)+16)
	var open []byte
	for atKey := false; len(data) > 0; {
		size := 1
		switch c := data[0]; {
		case c == '"':
			size, atKey = stringEnd(data), false
		case atKey && (c == '{' || c == '-' || '0' <= c && c <= '9'):
			size = keyEnd(data)
			out = append(out, Marshal(string(bytes.TrimSpace(data[:size])))...)
			data, atKey = data[size:], false
			continue
		case c == '{' || c == '[':
			open, atKey = append(open, c), c == '{'
			if atKey {
				objects++
			}
		case (c == '}' || c == ']') && len(open) > 0:
			open, atKey = open[:len(open)-1], false
		case c == ',':
			atKey = len(open) > 0 && open[len(open)-1] == '{'
		}
		out, data = append(out, data[:size]...), data[size:]
	}
	return out, objects
}

func stringEnd(data []byte) int {
	for i := 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(data)
}

func keyEnd(data []byte) int {
	object := data[0] == '{'
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			i += stringEnd(data[i:]) - 1
		case object && c == '}':
			return i + 1
		case !object && c == ':':
			return i
		}
	}
	return len(data)
}

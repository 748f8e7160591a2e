package fsm

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
)

// The groups' offsets can be nearly all of the state. The JSON library would hold three
// times their size, and allocate for each of them. So it encodes all else, and the code
// here fills in the same bytes that it would have written.

// appendTables appends the state's JSON.
func (s *replicaState) appendTables(b []byte) []byte {
	others := *s
	others.Groups = nil
	return appendWith(b, &others, "groups", func(b []byte) []byte { return appendObject(b, s.Groups, appendGroup) })
}

func appendGroup(b []byte, g *Group) []byte {
	others := g.storedFields()
	others.Offsets = nil
	return appendWith(b, others, "offsets", func(b []byte) []byte { return appendObject(b, g.Offsets, appendOffsets) })
}

// appendWith appends a struct's JSON, with what appendField writes in place of a field that is nil.
func appendWith(b []byte, value any, field string, appendField func([]byte) []byte) []byte {
	key := `,"` + field + `":`
	before, after, _ := bytes.Cut(marshal(value), []byte(key+"null"))
	b = append(append(b, before...), key...)
	return append(appendField(b), after...)
}

func appendObject[V any](b []byte, object map[string]V, appendValue func([]byte, V) []byte) []byte {
	b = append(b, '{')
	for i, key := range slices.Sorted(maps.Keys(object)) {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(b, marshal(key)...), ':')
		b = appendValue(b, object[key])
	}
	return append(b, '}')
}

func appendOffsets(b []byte, offsets map[int32]int64) []byte {
	queues := make([]int32, 0, 64)
	for queue := range offsets {
		queues = append(queues, queue)
	}
	slices.SortFunc(queues, compareAsText)
	b = append(b, '{')
	for i, queue := range queues {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(append(b, '"'), int64(queue), 10)
		b = strconv.AppendInt(append(b, `":`...), offsets[queue], 10)
	}
	return append(b, '}')
}

// compareAsText is the order in which the library writes numeric keys.
func compareAsText(x, y int32) int {
	var a, b [len("-2147483648")]byte
	return bytes.Compare(strconv.AppendInt(a[:0], int64(x), 10), strconv.AppendInt(b[:0], int64(y), 10))
}

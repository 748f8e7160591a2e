package remotingfront

import (
	"bytes"
	"encoding/json"
	"strings"
)

// textsIn returns the strings in the start of a JSON body, by the path of keys that leads
// to each, such as "mqSet.topic". It reads as far as it can: the body of a refused
// request may be malformed, or too large to decode.
func textsIn(body []byte) map[string][]string {
	const maxDepth = 8
	type level struct {
		key             string
		isObject, atKey bool
	}
	texts, levels := map[string][]string{}, []level{{}}
	decoder := json.NewDecoder(bytes.NewReader(body[:min(len(body), largeBody)]))
	for len(levels) <= maxDepth {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		top := &levels[len(levels)-1]
		text, isString := token.(string)
		if isString && top.atKey {
			top.key, top.atKey = text[:min(len(text), 32)], false
			continue
		}
		top.atKey = top.isObject
		switch token {
		case json.Delim('{'):
			levels = append(levels, level{isObject: true, atKey: true})
		case json.Delim('['):
			levels = append(levels, level{})
		case json.Delim('}'), json.Delim(']'):
			levels = levels[:len(levels)-1]
		}
		if isString {
			var keys []string
			for _, l := range levels {
				if l.isObject {
					keys = append(keys, l.key)
				}
			}
			path := strings.Join(keys, ".")
			texts[path] = append(texts[path], text)
		}
	}
	return texts
}

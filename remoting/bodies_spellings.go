package remoting

import (
	"encoding/json"
	"fmt"
	"strconv"
)

// The C++ client, which is also under the older Python and Node packages, writes
// an enumeration as its ordinal and a subscription's version as text. RocketMQ's
// JSON library takes both spellings, and so do these.

// Each enumeration's values, in the order of their ordinals.
var (
	consumeTypes  = []Enum{ConsumeActively, ConsumePassively, ConsumeByPop}
	messageModels = []Enum{Broadcasting, Clustering}
	startPlaces   = []Enum{
		ConsumeFromLast, "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST", "CONSUME_FROM_MIN_OFFSET",
		"CONSUME_FROM_MAX_OFFSET", ConsumeFromFirst, ConsumeFromTime,
	}
)

// UnmarshalJSON takes each enumeration by name or by ordinal.
func (c *ConsumerData) UnmarshalJSON(data []byte) (err error) {
	type plain ConsumerData
	wire := struct {
		*plain
		ConsumeType  json.RawMessage `json:"consumeType"`
		MessageModel json.RawMessage `json:"messageModel"`
		ConsumeFrom  json.RawMessage `json:"consumeFromWhere"`
	}{plain: (*plain)(c)}
	if err = json.Unmarshal(data, &wire); err != nil {
		return err
	}
	if c.ConsumeType, err = readEnum("consumeType", wire.ConsumeType, consumeTypes); err != nil {
		return err
	}
	if c.MessageModel, err = readEnum("messageModel", wire.MessageModel, messageModels); err != nil {
		return err
	}
	c.ConsumeFrom, err = readEnum("consumeFromWhere", wire.ConsumeFrom, startPlaces)
	return err
}

func readEnum(field string, value json.RawMessage, names []Enum) (name Enum, err error) {
	if len(value) == 0 || json.Unmarshal(value, &name) == nil {
		return name, nil
	}
	ordinal, err := strconv.Atoi(string(value))
	if err != nil || ordinal < 0 || ordinal >= len(names) {
		return "", fmt.Errorf("%s is %.40q, which is neither a name nor an ordinal from 0 to %d", field, value, len(names)-1)
	}
	return names[ordinal], nil
}

// UnmarshalJSON takes the version as a number or as text.
func (s *Subscription) UnmarshalJSON(data []byte) (err error) {
	type plain Subscription
	wire := struct {
		*plain
		Version json.Number `json:"subVersion"`
	}{plain: (*plain)(s), Version: "0"}
	if err = json.Unmarshal(data, &wire); err != nil {
		return err
	}
	if s.Version, err = wire.Version.Int64(); err != nil {
		return fmt.Errorf("subVersion is %.40q, which is not a 64-bit integer", wire.Version)
	}
	return nil
}

// MarshalOffsetList returns the body of ResetClientOffsets for the C++ client, which
// reads only standard JSON: a list where the others have a table with queues as keys.
func MarshalOffsetList(moves []Move) []byte {
	type place struct {
		Queue
		Offset int64 `json:"offset"`
	}
	places := make([]place, len(moves))
	for i, m := range moves {
		places[i] = place{m.Queue, m.To}
	}
	return Marshal(map[string][]place{"offsetTable": places})
}

// RespellTrue rewrites a field from "1", as released C++ clients write that, to "true".
func (fields Fields) RespellTrue(key string) {
	for i, f := range fields {
		if f.Key == key && f.Value == "1" {
			fields[i].Value = "true"
		}
	}
}

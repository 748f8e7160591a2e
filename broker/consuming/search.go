package consuming

import (
	"cmp"
	"errors"
	"net/netip"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

const maxKeyMatches = 1024

// KeyQuery asks for a topic's messages with a key or an ID.
type KeyQuery struct {
	Topic, Key string
	// Begin and End bound the store times, in epoch ms.
	Begin, End int64
	MaxCount   int32
	// Host and ForJava are those of fsm.Query.
	Host    netip.AddrPort
	ForJava bool
}

// ByKey returns the records that a query finds, newest first and in their wire form, or nil.
func (c *Consuming) ByKey(who access.Principal, q KeyQuery) (records []byte, err error) {
	if err := who.MayRead(q.Topic); err != nil {
		return nil, err
	}
	left := min(q.MaxCount, maxKeyMatches)
	var refused error
	err = c.replica.Records().ByKey(q.Topic, q.Key, q.Begin, q.End, func(record *message.Record) bool {
		refused = mayStillHave(who, record)
		if refused != nil {
			return false
		}
		record.StoreHost = q.Host
		if q.ForJava {
			record.MendForJava()
		}
		if records != nil && len(records)+record.Size() > message.LargestBodySize {
			return false
		}
		records, left = record.Append(records), left-1
		return left > 0 && len(records) < maxPullBytes
	})
	if err := cmp.Or(refused, err); err != nil {
		return nil, err
	}
	return records, nil
}

// ByPosition returns the message at a position of the log.
func (c *Consuming) ByPosition(who access.Principal, position int64) (message.Record, error) {
	record, err := c.replica.Records().ByPosition(position)
	if errors.Is(err, store.ErrNotFound) {
		err = message.NoMessage.Errorf(message.Failed, "message not found at commit log offset %d", position)
	}
	if err == nil {
		err = mayStillHave(who, &record)
	}
	if err != nil {
		return message.Record{}, err
	}
	return record, nil
}

// mayStillHave uses the present rights, since a read may have waited for a repair.
func mayStillHave(who access.Principal, record *message.Record) error {
	who, err := who.Current()
	if err != nil {
		return err
	}
	return who.MayHave(record)
}

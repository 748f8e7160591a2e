package message

// StoreTimeEnd is how many of an encoded record's first bytes hold its store time, whatever
// its hosts are. They include nothing of the body.
const StoreTimeEnd = atBornHost + 20 + 8

// StoreTimeIn returns the store time in those bytes.
func StoreTimeIn(header []byte) int64 { return int64(be.Uint64(header[atStoreTime(header):])) }

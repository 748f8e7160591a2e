package message

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/fuzztest"
)

// FuzzRecords takes its input as a record, as an item of a batch, and as a message ID.
func FuzzRecords(f *testing.F) {
	v4, v6 := netip.MustParseAddrPort("192.0.2.1:10911"), netip.MustParseAddrPort("[2001:db8::1]:10911")
	properties := Properties("").With(PropertyTags, "paid")
	for _, host := range []netip.AddrPort{v4, v6} {
		f.Add((&Record{Topic: "orders", BornHost: host, StoreHost: v4, Body: []byte("body"), Properties: properties}).Append(nil))
		f.Add(AppendMessageID(nil, host, 1<<40))
	}
	f.Add((&BatchItem{Flag: 1, Body: []byte("body"), Properties: properties}).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if host, position, err := ParseMessageID(string(data)); err == nil {
			hostAgain, positionAgain, err := ParseMessageID(string(AppendMessageID(nil, host, position)))
			require.NoError(t, err)
			require.Equal(t, []any{host.Addr().Unmap(), host.Port(), position}, []any{hostAgain.Addr(), hostAgain.Port(), positionAgain})
		}
		checkBatchItem(t, data)
		checkRecord(t, data)
		if len(data) >= 4 {
			sized := append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data[4:]...)
			checkBatchItem(t, sized)
			checkRecord(t, sized)
		}
	})
}

func checkBatchItem(t *testing.T, data []byte) {
	var item, again BatchItem
	rest, err := item.Decode(data)
	if err != nil {
		require.ErrorIs(t, err, ErrMalformed)
		return
	}
	encoded := item.Append(nil)
	require.Len(t, encoded, len(data)-len(rest))
	_, err = again.Decode(encoded)
	require.NoError(t, err)
	require.Equal(t, item, again)
}

func checkRecord(t *testing.T, data []byte) {
	var record, again Record
	rest, err := record.Decode(data)
	if err != nil {
		require.ErrorIs(t, err, ErrMalformed)
		return
	}
	// Changing the bytes in place must amount to changing the fields.
	record.StoreHost, record.StoreTime, record.QueueOffset, record.Position = netip.MustParseAddrPort("[2001:db8::2]:1"), 5, 6, 7
	record.SysFlag |= 0x20
	changed := AppendWithStoreHost(nil, data[:len(data)-len(rest)], record.StoreHost)
	SetStoreTime(changed, 5)
	SetOffsetAndPosition(changed, 6, 7)
	_, err = again.Decode(changed)
	require.NoError(t, err)
	require.Equal(t, record, again)

	encoded := record.Append(nil)
	require.Len(t, encoded, record.Size())
	_, err = again.Decode(encoded)
	require.NoError(t, err)
	require.Equal(t, encoded, again.Append(nil))
}

func FuzzProperties(f *testing.F) {
	f.Add("TAGS\x01paid\x02KEYS\x01a b\x02TAGS\x01later", "TAGS", "new")
	f.Add("\x02\x01\x02no value\x02a\x01b\x01c\x02", "a", "")
	f.Fuzz(func(t *testing.T, text, name, value string) {
		p := Properties(text)
		var want map[string]string
		fuzztest.Bounded(t, len(text), 0, func() { want = maps.Collect(p.All()) })
		require.Equal(t, want[name], p.Get(name))
		require.Equal(t, want, maps.Collect(p.Join(p).All()))
		delete(want, name)
		require.Equal(t, want, maps.Collect(p.Without(name).All()))
		if IsPropertyText(name) && IsPropertyText(value) {
			want[name] = value
			require.Equal(t, want, maps.Collect(p.With(name, value).All()), "whatever came before, it neither hides nor changes what is added")
		}
	})
}

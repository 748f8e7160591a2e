package message

import (
	"flag"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// A fixed seed, unless the command line gives another.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var hosts = rapid.SampledFrom([]netip.AddrPort{netip.MustParseAddrPort("10.1.2.3:10911"), netip.MustParseAddrPort("[fd00::1]:65535")})

var records = rapid.Custom(func(t *rapid.T) *Record {
	return &Record{
		Topic: rapid.StringMatching(`\w{1,127}`).Draw(t, "topic"), QueueID: rapid.Int32().Draw(t, "queue"), Flag: rapid.Int32().Draw(t, "flag"),
		SysFlag: rapid.SampledFrom([]int32{0, SysCompressed | SysCodecZstd}).Draw(t, "sysFlag"), BornTime: rapid.Int64().Draw(t, "born"),
		BornHost: hosts.Draw(t, "bornHost"), StoreHost: hosts.Draw(t, "storeHost"), ReconsumeTimes: rapid.Int32().Draw(t, "times"),
		Body: rapid.SliceOfN(rapid.Byte(), 1, 50).Draw(t, "body"), Properties: Properties(rapid.String().Draw(t, "properties")),
	}
})

func TestFillingInAnEncodedRecordEqualsEncodingItFilled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := records.Draw(t, "record")
		encoded := want.Append(nil)
		require.Len(t, encoded, want.Size())
		want.StoreHost, want.StoreTime, want.QueueOffset, want.Position = hosts.Draw(t, "host"), 1, 2, 3
		SetStoreTime(encoded, 1)
		encoded = AppendWithStoreHost(nil, encoded, want.StoreHost)
		SetOffsetAndPosition(encoded, 2, 3)
		require.Equal(t, want.Append(nil), encoded)

		var got Record
		_, err := got.Decode(encoded)
		require.NoError(t, err)
		got.SysFlag &^= 0x30 // the bits of IPv6 hosts
		require.Equal(t, *want, got)

		host, position, err := ParseMessageID(string(AppendMessageID(nil, want.StoreHost, want.BornTime)))
		require.NoError(t, err)
		require.Equal(t, want.StoreHost, host)
		require.Equal(t, want.BornTime, position)
	})
}

func TestProperties(t *testing.T) {
	p := Properties("a\x011\x02junk\x02b\x012").With("a", "3")
	require.Equal(t, "3", p.Get("a"))
	require.Equal(t, Properties("b\x012\x02"), p.Without("a"))
}

func TestASpoiledRecordIsAnErrorOrAValueButNeverAPanic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spoil := func(b []byte) []byte {
			b[rapid.IntRange(0, min(len(b), 200)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
			return b[:rapid.IntRange(0, len(b)).Draw(t, "length")]
		}
		record := spoil(records.Draw(t, "record").Append(nil))
		var decoded Record
		if rest, err := decoded.Decode(record); err == nil {
			require.Empty(t, rest)
		}
		item := spoil((&BatchItem{Body: []byte("body"), Properties: "a\x01b"}).Append(nil))
		if rest, err := new(BatchItem).Decode(item); err == nil {
			require.Empty(t, rest)
		}
	})
}

package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestLinesAsPeopleSaveThem(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		text := "\ufeff" + strings.Join([]string{"Zoë", "", " \t", " kept ", "last"}, end)
		for _, input := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text + end))} {
			var got []string
			require.NoError(t, eachLine(input, func(line int, text []byte) error {
				got = append(got, fmt.Sprint(line, ":", string(text)))
				return nil
			}))
			require.Equal(t, []string{"1:Zoë", "4: kept ", "5:last"}, got, "%q", end)
		}
	}
}

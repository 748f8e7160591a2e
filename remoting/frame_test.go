package remoting

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
)

func TestAFieldNameMustFitTheBinaryForm(t *testing.T) {
	for size, want := range map[int]error{maxKeySize: nil, maxKeySize + 1: message.ErrMalformed} {
		_, err := NewReader(bytes.NewReader(AppendFrame(nil, NewCommand(SendMessage, Text(strings.Repeat("k", size), "v"))))).Read()
		require.ErrorIs(t, err, want)
	}
}

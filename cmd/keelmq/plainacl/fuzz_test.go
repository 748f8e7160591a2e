package plainacl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add("accounts:\n- &a {accessKey: a, secretKey: 1234567, groupPerms: [g=SUB]}\n- *a\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Read(strings.NewReader(text))
		require.Equal(t, err == nil, len(file.Accounts) > 0)
		for _, a := range file.Accounts {
			require.NoError(t, a.Check())
		}
	})
}

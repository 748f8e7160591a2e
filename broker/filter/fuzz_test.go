package filter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/filter"
	"github.com/keelmq/keelmq/internal/fuzztest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func FuzzFilter(f *testing.F) {
	for _, expression := range []string{
		"paid || sent", "a BETWEEN -1 AND 2.5e1 AND NOT b IN ('x', 'it''s')", "(a >= 3L OR b IS NOT NULL) = TRUE -- why",
		"b NOT CONTAINS 'x' /* or */ OR TAGS STARTSWITH 'p' AND -a <> +.5", strings.Repeat("(", filter.MaxDepth+1),
	} {
		f.Add(expression, "a\x013\x02b\x01it's\x02TAGS\x01paid\x02")
	}
	f.Fuzz(func(t *testing.T, expression, text string) {
		if len(expression) > filter.MaxLength/2 {
			return
		}
		properties := message.Properties(text)
		tags, err := filter.Compile(remoting.ExpressionTag, expression)
		require.NoError(t, err)
		if tags.Match != nil && tags.Match(properties) {
			require.Contains(t, tags.Tags, properties.Get(message.PropertyTags), "the index is searched by these")
		}

		var sql filter.Filter
		fuzztest.Bounded(t, len(expression), 0, func() { sql, err = filter.Compile(remoting.ExpressionSQL92, expression) })
		if err != nil {
			require.ErrorContains(t, err, "SQL92 error at line")
			return
		}
		matched := sql.Match(properties)
		require.Equal(t, matched, sql.Match(properties.Without()), "it sees the properties that everything else does")
		matches := func(before, after string) (result, compiled bool) {
			wrapped, err := filter.Compile(remoting.ExpressionSQL92, before+expression+"\n"+after)
			if err != nil {
				require.ErrorContains(t, err, "nested more than")
				return false, false
			}
			return wrapped.Match(properties), true
		}
		if same, compiled := matches("TRUE AND (", ") OR FALSE"); compiled {
			require.Equal(t, matched, same)
		}
		opposite, _ := matches("NOT (", ")")
		require.False(t, matched && opposite, "both it and its opposite match")
	})
}

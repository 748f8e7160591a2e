package filter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/broker/filter"
	"github.com/keelmq/keelmq/message"
)

var sample = message.Properties("").With("TAGS", "paid").With("n", "1").With("n", "7").With("m", "10").With("price", "10.5").
	With("big", "1700000000000").With("minus", "-3").With("name", "it's 世界").With("ok", "True").With("empty", "").
	With("hidden", "gone\x01x").With("prefixgone", "1").With("word", "inf").With("date", "2027-01-02").With("$_1", "x").
	With("round", "10.0").With("spaced", " 12 ").With("power", "1e3").With("odd", "9007199254740993").With("even", "9007199254740992")

// outcome tells the four results apart by also running the negation and a test for NULL.
func outcome(t *testing.T, expression string) string {
	for form, name := range map[string]string{"%s": "true", "NOT (%s\n)": "false", "(%s\n) IS NULL": "null"} {
		f, err := filter.Compile("SQL92", fmt.Sprintf(form, expression))
		require.NoError(t, err, expression)
		assert.Zero(t, testing.AllocsPerRun(10, func() { f.Match(sample) }), "allocations in %s", expression)
		if f.Match(sample) {
			return name
		}
	}
	return "failure"
}

func TestSQL(t *testing.T) {
	for want, expressions := range map[string][]string{
		"true": {
			"TRUE", "TAGS = 'paid'", "'paid' = TAGS", "TAGS <> 'Paid'", "n = 7", "n = 7L", "n = 7.", "n = .7e1", "n = +7", "n = - -7",
			"n > 6 and n >= 7 AnD n < 8 AND n <= 7", "n < m", "5 < n", "price > 10.0", "price < 5E3", "minus = -3",
			"big > 0", "n > 0.0", "1 = 1.0", "n BETWEEN 7 AND 7", "n BETWEEN minus AND m", "n NOT BETWEEN 8 AND 9", "n NOT BETWEEN 9 AND 8",
			"minus BETWEEN -5 AND -1", "TAGS IN ('a', 'paid')", "TAGS NOT IN ('a')", "name = 'it''s 世界'", "name CONTAINS '''s'",
			"name STARTSWITH 'it'", "name endswith '界'", "name NOT CONTAINS 'x'", "name NOT STARTSWITH 's'", "name NOT ENDSWITH 'it'",
			"ok = TRUE", "TRUE = ok", "name = FALSE", "gone IS NULL", "empty IS NULL", "tags IS NULL", "n IS NOT NULL", "$_1 = 'x'",
			"gone = 1 OR n = 7", "n = 7 OR name > 1", "n = 7 OR n = 1 AND n = 2", "NOT (n = 1)", "n > 1 = TRUE", "gone = lost", "n <> gone",
			"price > 10", "price >= 10", "price < 11", "10 < price", "price <> 10", "price BETWEEN 10 AND 11", "price NOT BETWEEN 1 AND 10", "price > m",
			"round = 10", "round <= 10", "round BETWEEN 10 AND 10", "spaced = 12", "power = 1000", "odd > even", "odd > 9007199254740992.0", "odd < 1e19",
			"/* a\n* b */ n\t=\r\n7 -- the rest", "n = 7 -- one\n AND m = 10",
		},
		"false": {
			"price = 10", "price <= 10", "price > 11", "round <> 10", "price BETWEEN 1 AND 10", "odd = 9007199254740992", "odd = 9007199254740992.0",
			"FALSE", "n = 1", "n = '07'", "n > 7", "n < 7", "n BETWEEN 8 AND 9", "n BETWEEN 1 AND 6", "n BETWEEN gone AND 6", "TAGS IN ('')",
			"gone = 1 AND n = 1", "n = 1 AND name > 1", "(n = 7 OR n = 1) AND n = 2", "ok", "NOT n = 1", "n = gone",
			"gone CONTAINS 'a'", "gone NOT CONTAINS 'a'", "name CONTAINS ''", "name NOT ENDSWITH ''", "5 CONTAINS '5'",
		},
		"null": {
			"NULL", "gone", "gone = 1", "gone <> 1", "gone > 1", "n > gone", "gone IN ('a')", "gone NOT IN ('a')", "gone BETWEEN 1 AND 2",
			"n BETWEEN gone AND 9", "gone = 1 AND n = 7", "gone = 1 OR n = 1", "NOT gone", "-n = -7",
		},
		"failure": {"name > 1", "name = 1", "name < n", "word > 1.0", "date > 1", "date > 1.0", "name > 1 OR n = 7", "name BETWEEN 1 AND 2"},
	} {
		for _, expression := range expressions {
			assert.Equal(t, want, outcome(t, expression), expression)
		}
	}
}

func TestSQLErrorsSayWhere(t *testing.T) {
	for expression, want := range map[string]string{
		"":                         "line 1, column 1: expected a name, a value or (, found the end",
		"a = 1 AND\n  名 = 2":       `line 2, column 3: unexpected "名"`,
		"a = '世界' b":               `column 10: expected the end, found "b"`,
		"a LIKE 'x%'":              `column 3: expected the end, found "LIKE"`,
		"a != 1":                   "column 3: write <> for !=",
		"a + 1 = 2":                `column 3: expected the end, found "+"`,
		`a = "x"`:                  "column 5: strings take single quotes",
		"a = 'x":                   "column 5: the string is not closed",
		"a = 1 /* x":               "column 7: the comment is not closed",
		"(a = 1":                   "column 7: expected ), found the end",
		"a = NULL":                 "column 5: write IS NULL",
		"a IS 1":                   "column 6: expected NULL",
		"a > 'x'":                  "column 5: only numbers and properties",
		"a > 1 > 2":                "column 1: only numbers and properties",
		"a BETWEEN 2 AND 1.5":      "column 11: the lower bound is above",
		"a BETWEEN 1 OR 2":         "column 13: expected AND",
		"'a' IN ('a')":             "column 1: IN needs a property",
		"a IN (1)":                 "column 7: expected a quoted string",
		"a IN ()":                  "column 7: expected a quoted string",
		"a CONTAINS b":             "column 12: expected a quoted string",
		"a NOT > 1":                "column 7: expected BETWEEN, IN",
		"a = 1 AND 5":              "column 11: expected a condition",
		"a = 99999999999999999999": "column 5: the number",
		"a = 1e999":                "column 5: the number",
	} {
		_, err := filter.Compile("SQL92", expression)
		assert.ErrorContains(t, err, want, expression)
	}
}

func TestLimits(t *testing.T) {
	const deep = filter.MaxDepth + 1
	for _, expression := range []string{
		strings.Repeat("(", deep) + "a" + strings.Repeat(")", deep), strings.Repeat("(", filter.MaxLength), strings.Repeat("NOT ", deep) + "a",
		"a" + strings.Repeat(" = TRUE", deep), "a" + strings.Repeat(" CONTAINS 'a'", deep), "a = " + strings.Repeat("+", deep) + "1",
	} {
		_, err := filter.Compile("SQL92", expression)
		assert.ErrorContains(t, err, "nested more than 100 deep")
	}
	_, err := filter.Compile("TAG", strings.Repeat("a", filter.MaxLength+1))
	assert.ErrorContains(t, err, "the limit is 65536")
	_, err = filter.Compile("CLASS", "a")
	assert.ErrorContains(t, err, "not supported")

	assert.Equal(t, "true", outcome(t, strings.Repeat("(n = 0) OR ", 2000)+"n = 7"))
	assert.Equal(t, "null", outcome(t, strings.Repeat("-(", 45)+"n"+strings.Repeat(" BETWEEN 1 AND 2)", 45)+" = 1"))
}

func TestAnyTokensCompileOrSayWhere(t *testing.T) {
	tokens := strings.Fields("n gone name 'a' 1 .5 TRUE NULL AND OR NOT IS IN BETWEEN CONTAINS = <> < >= ( ) , - + ' /* -- \xff")
	rapid.Check(t, func(t *rapid.T) {
		expression := strings.Join(rapid.SliceOfN(rapid.SampledFrom(tokens), 1, 8).Draw(t, "tokens"), " ")
		f, err := filter.Compile("SQL92", expression)
		if err != nil {
			require.Regexp(t, `^SQL92 error at line 1, column \d+: `, err.Error())
			return
		}
		not, err := filter.Compile("SQL92", "NOT ("+expression+"\n)")
		require.NoError(t, err)
		require.False(t, f.Match(sample) && not.Match(sample))
	})
}

func TestTags(t *testing.T) {
	for expression, want := range map[string]bool{"paid": true, " a || paid ": true, "a||b": false, "Paid": false} {
		f, err := filter.Compile("TAG", expression)
		require.NoError(t, err)
		assert.Equal(t, want, f.Match(sample), expression)
	}
	for _, all := range []string{"", " * "} {
		f, err := filter.Compile("", all)
		require.NoError(t, err)
		assert.Nil(t, f.Match)
	}
}

func BenchmarkSQL(b *testing.B) {
	f, err := filter.Compile("SQL92", "TAGS IN ('paid', 'sent') AND n BETWEEN 1 AND 9 AND price > 99.5")
	require.NoError(b, err)
	for b.Loop() {
		f.Match(sample)
	}
}

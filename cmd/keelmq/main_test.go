package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"
	"pgregory.net/rapid"
)

func TestEveryHelpPageHasAnExample(t *testing.T) {
	var visit func([]*cli.Command)
	visit = func(commands []*cli.Command) {
		for _, command := range commands {
			assert.Regexp(t, `(?m)^ +keelmq .*`+command.Name, command.Description, command.Name)
			visit(command.Subcommands)
		}
	}
	visit(newApp().Commands)
}

func TestFlagsMayStandAnywhere(t *testing.T) {
	for given, want := range map[string]string{
		"send t hi --tag a --json":  "send --tag a --json -- t hi",
		"-n topic topic list --all": "topic list -n topic --all",
		"send t --tag=a -- -1":      "send --tag=a -- t -1",
		"send topic list":           "send -- topic list",
		"send t --tag":              "send --tag",
		"help topic":                "help topic",
	} {
		assert.Equal(t, strings.Fields("keelmq "+want), flagsFirst(newApp(), strings.Fields("keelmq "+given)))
	}
}

func TestNoControlCharacterIsPrinted(t *testing.T) {
	hostile := rapid.SampledFrom([]string{"\x1b[2J", "\r", "\n", "\x00", "\x7f", "\u009b", "\x9b", "\u202e", "\u2028", "é", "a", `"`, `\`})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(hostile).Draw(t, "parts"), "")
		var line bytes.Buffer
		require.NoError(t, printJSON(&line, text))
		for _, shown := range []string{printable(text), cell(text), strings.TrimSuffix(line.String(), "\n")} {
			require.True(t, utf8.ValidString(shown))
			require.False(t, strings.ContainsAny(shown, "\x1b\r\n\x00\x7f\u009b\u202e\u2028"), "%q", shown)
		}
		var back string
		require.NoError(t, json.Unmarshal(line.Bytes(), &back))
		require.Equal(t, string([]rune(text)), back)
	})
}

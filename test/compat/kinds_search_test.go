package compat

import (
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

func sqlFilters(s scene) {
	s.createTopic(1)
	sql := `TAGS IN ('paid', 'sent') AND userPrice BETWEEN 10.0 AND 99.5 AND (userRegion IS NULL OR NOT (userRegion = 'eu'))`
	wanted := []string{"no region", "upper bound"}
	if stockServer() != "rocketmq4" {
		sql += ` OR userRegion STARTSWITH 'it''s'`
		wanted = append(wanted, "prefix")
	}
	a := s.app(driver.AppConfig{SQL: sql})
	for _, row := range []struct{ body, tag, price, region string }{
		{"no region", "paid", "10", ""},
		{"other tag", "new", "10", ""},
		{"too cheap", "paid", "9.99", ""},
		{"no price", "paid", "", "us"},
		{"not a number", "paid", "free", "us"},
		{"other region", "sent", "50", "eu"},
		{"prefix", "", "", "it's here"},
		{"upper bound", "sent", "99.5", "us"},
	} {
		m := s.marked(row.body)
		m.Tag = row.tag
		for name, value := range map[string]string{"userPrice": row.price, "userRegion": row.region} {
			if value != "" {
				m.Properties[name] = value
			}
		}
		s.send(a.Producer, m)
	}
	s.awaitBodies(a.Consumer, wanted...)
}

func sqlErrorIsReported(s scene) {
	queue := s.createTopic(1)[0]
	s.send(s.producer(), s.message("", "m"))
	config := s.config("")
	config.App.SQL = "userPrice > 5 AND AND"
	if s.lib.Flavor != driver.Go {
		require.ErrorContains(s, s.lib.TryApp(s, config), "CODE: 23")
		if !onStock() {
			require.ErrorContains(s, s.lib.TryApp(s, config), "line 1, column 19")
		}
		return
	}
	// Go does not have its filter checked at the start.
	result, err := s.lib.Reader(s, config).Pull(queue, 0, 1)
	if onStock() {
		require.NoError(s, err)
		require.Len(s, result.Deliveries, 1, "RocketMQ serves the pull unfiltered")
	} else {
		require.ErrorContains(s, err, "line 1, column 19")
	}
}

// finder starts an application that can look messages up, which the Go library cannot.
func (s scene) finder() *driver.App {
	s.Helper()
	if s.lib.Flavor == driver.Go {
		s = s.with(driver.Java5)
	}
	s.group += "_finder"
	return s.sender(driver.AppConfig{})
}

func lookupsFind(s scene) {
	queue := s.createTopic(1)[0]
	p, finder := s.producer(), s.finder()
	var sent []driver.Delivery
	for _, keys := range []string{"order-1 客户", "order-2 客户", "order-11"} {
		m := s.message("", "has "+keys)
		m.Keys = keys
		sent = append(sent, s.send(p, m)...)
		// Store times count milliseconds, and these must differ.
		time.Sleep(5 * time.Millisecond)
	}
	// RocketMQ indexes in the background.
	eventually(s, patience, func() error {
		_, err := finder.ByKey(s.topic, "order-11")
		return err
	})
	found := func(got []driver.Delivery, err error) []string {
		s.Helper()
		require.NoError(s, err)
		return bodies(got)
	}
	require.Equal(s, bodies(sent[:1]), found(finder.ByKey(s.topic, "order-1")))
	require.ElementsMatch(s, bodies(sent[:2]), found(finder.ByKey(s.topic, "客户")))

	r := s.reader("")
	stored := s.readQueue(r, queue)
	require.Equal(s, describe(sent), describe(stored))
	for i, d := range stored {
		require.Equal(s, bodies(sent[i:i+1]), found(finder.ByUniqueKey(s.topic, d.Properties["UNIQ_KEY"])))
		require.Equal(s, bodies(sent[i:i+1]), found(finder.ByOffsetID(s.topic, d.OffsetID)))
		require.Equal(s, d.Offset, r.Search(s, queue, time.UnixMilli(d.StoreMillis)))
	}

	// An ID is the broker's address, which made-up ones must keep, and then a position.
	address := sent[1].OffsetID[:16]
	position, err := strconv.ParseInt(sent[1].OffsetID[16:], 16, 64)
	require.NoError(s, err)
	_, byKey := finder.ByKey(s.topic, "order-3")
	_, beyond := finder.ByOffsetID(s.topic, fmt.Sprintf("%s%016X", address, position+1<<40))
	_, inside := finder.ByOffsetID(s.topic, fmt.Sprintf("%s%016X", address, position+1))
	for _, err := range []error{byKey, beyond, inside} {
		require.ErrorContains(s, err, "no message")
	}
}

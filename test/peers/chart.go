package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart has a panel of bars for each row, in two columns. Sizes are pixels.
const (
	panelWidth, labelWidth, barWidth = 470, 175, 215
	lineHeight, panelGap, margin     = 18, 40, 16

	ownColor, fsyncColor, cacheColor = "#0b6bcb", "#56616e", "#b9c2cc"
)

type bar struct {
	label, color string
	spread
}

func (r *results) bars(of row) (bars []bar) {
	for _, name := range r.measured() {
		o, color := r.Systems[name], cacheColor
		if strings.HasPrefix(name, subject) {
			color = ownColor
		} else if strings.HasPrefix(o.Durability, "fsync") {
			color = fsyncColor
		}
		// The acknowledging server is no broker, and would flatten the other bars.
		if figure, ok := o.figure(of.name); ok && name != ackSystem.name {
			bars = append(bars, bar{o.Title, color, figure})
		}
	}
	return bars
}

func (r *results) chart() string {
	var p page
	for i, key := range []bar{{label: "keelmq, with fsync", color: ownColor}, {label: "Peer with fsync", color: fsyncColor}, {label: "Peer without fsync", color: cacheColor}} {
		p.printf(`<rect x="%d" y="%d" width="12" height="12" fill="%s"/><text x="%d" y="%d">%s</text>`+"\n", margin+i*150, margin, key.color, margin+i*150+18, margin+10, key.label)
	}
	p.printf(`<text x="%d" y="%d">Bars are medians, and lines the range of the rounds.</text>`+"\n", margin+panelWidth, margin+10)

	top := margin + panelGap + lineHeight/2
	shown := slices.DeleteFunc(rows(), func(row row) bool { return row.name == residentRow.name || len(r.bars(row)) < 2 })
	for pair := range slices.Chunk(shown, 2) {
		lines := 0
		for i, row := range pair {
			bars := r.bars(row)
			p.panel(margin+i*panelWidth, top, row, bars)
			lines = max(lines, len(bars))
		}
		top += lines*lineHeight + panelGap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1c2430">
<title>keelmq beside its peers</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, 2*panelWidth+margin, top-margin, p.String())
}

func (p *page) panel(x, y int, of row, bars []bar) {
	better, longest := "higher", 0.0
	if of.lowerIsBetter {
		better = "lower"
	}
	for _, b := range bars {
		longest = max(longest, b.high)
	}
	p.printf(`<g transform="translate(%d %d)">`+"\n", x, y)
	p.printf(`<text><tspan font-weight="bold" font-size="13">%s</tspan><tspan dx="8" fill="%s">%s, %s is better</tspan></text>`+"\n", html.EscapeString(of.title), fsyncColor, of.unit, better)
	at := func(v float64) float64 { return labelWidth + v/longest*barWidth }
	for i, b := range bars {
		middle := (i+1)*lineHeight - 2
		p.printf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, middle+4, html.EscapeString(b.label))
		p.printf(`<rect x="%d" y="%d" width="%.1f" height="12" fill="%s"/>`, labelWidth, middle-6, max(1, at(b.median)-labelWidth), b.color)
		p.printf(`<path d="M%.1f %dH%.1f" stroke="#000"/>`, at(b.low), middle, at(b.high))
		p.printf(`<text x="%.1f" y="%d">%s</text>`+"\n", at(b.high)+6, middle+4, number(b.median))
	}
	p.printf("</g>\n")
}

package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// The chart is panels above one another that share the time axis. Units are SVG's.
const (
	left, right = 70.0, 1190.0
	panelHeight = 150.0
	laneHeight  = 18.0
	titleHeight = 30.0
	letterWidth = 6.0
	buckets     = 160
)

// Box is a rectangle with a CSS class, a label inside it and a tooltip.
type Box struct {
	X, Y, W, H        float64
	Class, Label, Tip string
}

// Label is text at a point.
type Label struct {
	X, Y        float64
	Class, Text string
}

// Chart is what the page draws, back to front.
type Chart struct {
	Height float64
	Boxes  []Box
	Labels []Label

	run *Run
	end time.Duration
}

// Chart lays out the run's timeline.
func (r *Run) Chart() *Chart {
	c := &Chart{run: r, end: time.Second}
	for _, op := range r.Ops {
		c.end = max(c.end, op.End)
	}
	for _, w := range r.Waits {
		c.end = max(c.end, w.End)
	}
	c.anomalies()
	c.faults()
	c.leaders()
	c.throughput()
	c.latency()
	c.timeAxis()
	return c
}

// anomalies marks those that have a time.
func (c *Chart) anomalies() {
	if len(c.run.Anomalies) == 0 {
		return
	}
	top := c.panel("Anomalies", laneHeight)
	for _, group := range c.run.AnomalyGroups() {
		for _, a := range group.Shown {
			if a.At > 0 {
				c.Boxes = append(c.Boxes, Box{X: c.x(a.At), Y: top, W: 2, H: laneHeight - 2, Class: "anomaly", Tip: a.Message})
			}
		}
	}
}

func round(x float64) float64 { return math.Round(x*10) / 10 }

func (c *Chart) x(t time.Duration) float64 {
	return round(left + (right-left)*float64(t)/float64(c.end))
}

// panel adds a titled panel, and returns its top.
func (c *Chart) panel(title string, height float64) float64 {
	top := c.Height + titleHeight
	c.Labels = append(c.Labels, Label{left, top - 7, "title", title})
	c.Height = top + height
	return top
}

// span adds a box over a time, with as much of its label as fits.
func (c *Chart) span(from, to time.Duration, b Box) {
	b.X, b.W = c.x(from), round(max(1, c.x(to)-c.x(from)))
	if fits := int((b.W - 4) / letterWidth); fits < len(b.Label) {
		b.Label = b.Label[:max(0, fits)]
	}
	c.Boxes = append(c.Boxes, b)
}

func (c *Chart) faults() {
	top := c.panel("Faults", 3*laneHeight)
	var busyUntil []time.Duration
	for _, f := range c.run.Recoveries() {
		lane := slices.IndexFunc(busyUntil, func(t time.Duration) bool { return t <= f.Start })
		if lane < 0 {
			lane, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[lane] = f.End
		c.span(f.Start, f.End, Box{
			Y: top + float64(lane)*laneHeight, H: laneHeight - 2, Class: "bar " + f.Family, Label: f.Name, Tip: f.Name + ": " + f.Detail,
		})
	}
}

func (c *Chart) leaders() {
	top := c.panel("Leader, and its term", float64(c.run.Nodes)*laneHeight)
	rows := map[string]float64{}
	for i := range c.run.Nodes {
		name := fmt.Sprintf("n%d", i)
		rows[name] = top + float64(i)*laneHeight
		c.Labels = append(c.Labels, Label{left - 8, rows[name] + 12, "y", name})
	}
	for i, l := range c.run.Leaders {
		until := c.end
		if i+1 < len(c.run.Leaders) {
			until = c.run.Leaders[i+1].At
		}
		c.span(l.At, until, Box{
			Y: rows[l.Node], H: laneHeight - 2, Class: "bar leader", Label: fmt.Sprint(l.Term), Tip: fmt.Sprintf("%s, term %d", l.Node, l.Term),
		})
	}
}

// plot adds a panel with the faults as bands behind it, and returns its bottom.
func (c *Chart) plot(title string) float64 {
	top := c.panel(title, panelHeight)
	for _, f := range c.run.Faults {
		c.span(f.Start, f.End, Box{Y: top, H: panelHeight, Class: "band " + f.Family})
	}
	return top + panelHeight
}

func (c *Chart) gridLine(y float64, text string) {
	c.Boxes = append(c.Boxes, Box{X: left, Y: round(y), W: right - left, H: 0.5, Class: "grid"})
	c.Labels = append(c.Labels, Label{left - 8, round(y + 4), "y", text})
}

func (c *Chart) throughput() {
	bottom, width := c.plot("Sends a second, by outcome"), c.end/buckets+1
	var rates [buckets]map[history.Outcome]float64
	for i := range rates {
		rates[i] = map[history.Outcome]float64{}
	}
	peak := 1.0
	for op := range c.run.Of(history.Send) {
		rate := rates[op.End/width]
		rate[op.Outcome] += 1 / width.Seconds()
		peak = max(peak, rate[history.OK]+rate[history.Unknown]+rate[history.Failed])
	}
	for rate, step := 0.0, tickStep(peak, 5); rate <= peak; rate += step {
		c.gridLine(bottom-panelHeight*rate/peak, fmt.Sprintf("%.0f", rate))
	}
	for i, rate := range rates {
		y, from := bottom, width*time.Duration(i)
		for _, outcome := range []history.Outcome{history.OK, history.Unknown, history.Failed} {
			if height := panelHeight * rate[outcome] / peak; height > 0 {
				y -= height
				c.span(from, from+width*9/10, Box{Y: round(y), H: round(height), Class: string(outcome)})
			}
		}
	}
}

func (c *Chart) latency() {
	const lowest, decades = 100 * time.Microsecond, 5
	bottom := c.plot("Latency of each send, at its start")
	y := func(d time.Duration) float64 {
		return bottom - panelHeight*min(1, math.Log10(float64(max(d, lowest))/float64(lowest))/decades)
	}
	for i, d := 0, lowest; i <= decades; i, d = i+1, d*10 {
		c.gridLine(y(d), d.String())
	}
	for op := range c.run.Of(history.Send) {
		c.Boxes = append(c.Boxes, Box{X: c.x(op.Start), Y: round(y(op.End-op.Start) - 1), W: 2, H: 2, Class: string(op.Outcome)})
	}
}

func (c *Chart) timeAxis() {
	step := time.Duration(tickStep(c.end.Seconds(), 16) * float64(time.Second))
	for t := time.Duration(0); t <= c.end; t += step {
		c.Labels = append(c.Labels, Label{c.x(t), c.Height + 18, "x", t.String()})
	}
	c.Height += titleHeight
}

// tickStep returns a round, whole step that divides span into at most count parts.
func tickStep(span, count float64) float64 {
	for magnitude := 1.0; ; magnitude *= 10 {
		for _, step := range []float64{magnitude, 2 * magnitude, 5 * magnitude} {
			if span/step <= count {
				return step
			}
		}
	}
}

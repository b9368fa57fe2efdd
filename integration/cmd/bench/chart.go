package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// chart draws a bar from 1x to each ratio on a logarithmic scale, with a tick at its target.
func chart(results []result) []byte {
	const (
		width, left, right = 760, 140, 640
		top, line          = 70, 28
		met, missed        = "#2b7bba", "#d9822b"
	)
	low, high := 0.5, 2.0
	for _, r := range results {
		low, high = min(low, r.Ratio, r.Target), max(high, r.Ratio, r.Target)
	}
	low, high = low/1.1, high*1.1
	x := func(ratio float64) float64 { return left + (right-left)*math.Log(ratio/low)/math.Log(high/low) }
	bottom := top + line*len(results)

	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="26" font-size="16" font-weight="bold">Onceward against the best alternative</text>
<text x="16" y="46" fill="#555">Ratio of medians; right of 1× is better. The tick is the target: <tspan fill="%s">■</tspan> met, <tspan fill="%s">■</tspan> missed.</text>
`, width, bottom+36, met, missed)
	for power := int(math.Floor(math.Log10(low))); math.Pow10(power) < high; power++ {
		for _, step := range []float64{1, 2, 5} {
			at, colour := step*math.Pow10(power), "#e4e4e4"
			if at == 1 {
				colour = "#777"
			}
			if at >= low && at <= high {
				fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="%s"/><text x="%.1[1]f" y="%[5]d" text-anchor="middle" fill="#555">%.4[6]g×</text>`+"\n",
					x(at), top-4, bottom+4, colour, bottom+20, at)
			}
		}
	}
	for i, r := range results {
		y, colour := top+line*i, missed
		if r.Met {
			colour = met
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+18, html.EscapeString(r.Name))
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`, min(x(1), x(r.Ratio)), y+7, max(math.Abs(x(r.Ratio)-x(1)), 1), colour)
		fmt.Fprintf(&svg, `<path d="M%.1f %dv22" stroke="#222" stroke-width="2"/>`, x(r.Target), y+3)
		fmt.Fprintf(&svg, `<text x="%d" y="%d"><tspan font-weight="bold">%s×</tspan> of %g×</text>`+"\n", right+12, y+18, short(r.Ratio), r.Target)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// result is a measured row. A ratio is above 1 where we are better.
type result struct {
	Name string `json:"name"`
	// Ratio is the worst of those in Figures.
	Ratio   float64      `json:"ratio"`
	Target  float64      `json:"target"`
	Met     bool         `json:"met"`
	Work    string       `json:"work"`
	Size    int          `json:"size"`
	Shrink  int          `json:"shrink"`
	Peer    string       `json:"peer"`
	Figures []comparison `json:"figures"`
	Tuning  tuning       `json:"peer_tuning"`
	// Seconds is how long the whole row took.
	Seconds float64 `json:"seconds"`
}

type comparison struct {
	Unit string `json:"unit"`
	// Ratio is that of the medians.
	Ratio float64 `json:"ratio"`
	// ByRound is of the ratios within each round.
	ByRound summary `json:"ratio_by_round"`
	Ours    summary `json:"ours"`
	Peer    summary `json:"peer"`
}

type summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	// Spread is Max less Min, as a share of Median.
	Spread float64   `json:"spread"`
	Rounds []float64 `json:"rounds"`
}

func summarize(figures []float64) summary {
	sorted := slices.Sorted(slices.Values(figures))
	last := len(sorted) - 1
	median := (sorted[last/2] + sorted[(last+1)/2]) / 2
	return summary{Median: median, Min: sorted[0], Max: sorted[last], Spread: (sorted[last] - sorted[0]) / median, Rounds: figures}
}

// percentile returns the least of sorted that percent of them do not exceed.
func percentile(sorted []float64, percent int) float64 {
	return sorted[(len(sorted)*percent+99)/100-1]
}

// judge takes each side's figures by round, and then by unit.
func judge(row row, ours, peer [][]float64) result {
	res := result{Name: row.name, Peer: row.peer, Target: row.target, Ratio: math.Inf(1)}
	for u, unit := range row.units {
		var a, b, ratios []float64
		for round := range ours {
			a, b = append(a, ours[round][u]), append(b, peer[round][u])
			ratios = append(ratios, row.advantage(a[round], b[round]))
		}
		c := comparison{Unit: unit, Ours: summarize(a), Peer: summarize(b), ByRound: summarize(ratios)}
		c.Ratio = row.advantage(c.Ours.Median, c.Peer.Median)
		res.Figures, res.Ratio = append(res.Figures, c), min(res.Ratio, c.Ratio)
	}
	res.Met = res.Ratio >= res.Target
	return res
}

func (r result) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(r)
	}
	var text strings.Builder
	verdict := "missed"
	if r.Met {
		verdict = "met"
	}
	fmt.Fprintf(&text, "%s: %sx, target %gx %s\n  work    %s\n  size    %d a run", r.Name, short(r.Ratio), r.Target, verdict, r.Work, r.Size)
	if r.Shrink > 1 {
		fmt.Fprintf(&text, "; sizes and warm-ups are 1/%d of the full ones", r.Shrink)
	}
	fmt.Fprintf(&text, "\n  peer    %s\n  tuning  %s\n", r.Peer, r.Tuning.Chosen)
	for _, c := range r.Figures {
		fmt.Fprintf(&text, "  %s: ours %s, peer %s; by round %sx to %sx\n", c.Unit, c.Ours, c.Peer, short(c.ByRound.Min), short(c.ByRound.Max))
	}
	_, err := fmt.Fprintln(w, text.String())
	return err
}

// ours describes our side alone.
func (r result) ours() string {
	var figures []string
	for _, c := range r.Figures {
		figures = append(figures, fmt.Sprintf("%s %s", c.Ours, c.Unit))
	}
	return strings.Join(figures, ", ")
}

func (s summary) String() string {
	return fmt.Sprintf("%s (%s to %s)", short(s.Median), short(s.Min), short(s.Max))
}

// short keeps three digits of a figure, or all those before its point.
func short(figure float64) string {
	return strconv.FormatFloat(figure, 'f', min(max(2-int(math.Floor(math.Log10(figure))), 0), 3), 64)
}

// machine describes the hardware, as far as the system tells.
func machine() string {
	text := fmt.Sprintf("%s on %s/%s, %d cores", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		text += " of " + string(model[1])
	}
	return text
}

package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	actAsChild()
	m.Run()
}

func TestTwoRowsAtATinySize(t *testing.T) {
	out, scratch := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	names, svg := []string{"produce", "send-latency"}, filepath.Join(out, "chart.svg")
	var stdout bytes.Buffer
	args := []string{"--only", strings.Join(names, ","), "--shrink", "500", "--json", "--chart", svg, "--profile", out}
	if code := command(t.Context(), args, &stdout, t.Output()); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	var drawn struct {
		Texts []string `xml:"text"`
	}
	if text, err := os.ReadFile(svg); err != nil {
		t.Fatal(err)
	} else if err := xml.Unmarshal(text, &drawn); err != nil {
		t.Fatal(err)
	}
	var printed []string
	for line := range bytes.Lines(stdout.Bytes()) {
		var res result
		if err := json.Unmarshal(line, &res); err != nil {
			t.Fatal(err)
		}
		printed = append(printed, res.Name)
		if res.Ratio <= 0 || res.Tuning.Chosen == "" || len(res.Figures[0].Peer.Rounds) != rounds {
			t.Errorf("incomplete: %s", line)
		}
		if !slices.Contains(drawn.Texts, res.Name) {
			t.Errorf("the chart lacks %s: %q", res.Name, drawn.Texts)
		}
		if info, err := os.Stat(filepath.Join(out, res.Name+".cpu.pprof")); err != nil || info.Size() == 0 {
			t.Errorf("no profile of %s: %v", res.Name, err)
		}
	}
	if !slices.Equal(printed, names) {
		t.Errorf("printed %q", printed)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	const order = `{"id":"1","customer":"c","lines":[{"sku":"s"}]}` + "\n"
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "orders.jsonl")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for want, args := range map[string][]string{
		`no row is called "orders"`:   {"--only", "orders"},
		"--shrink is 0":               {"--shrink", "0"},
		"has no orders":               {"--orders", file("\n")},
		"line 2: invalid character":   {"--orders", file(order + "x")},
		"line 2: an earlier order":    {"--orders", file(order + order)},
		"line 1: the order has no li": {"--orders", file(`{"id":"1","customer":"c"}`)},
		"the folder of --chart":       {"--chart", filepath.Join(t.TempDir(), "missing", "chart.svg")},
	} {
		var said bytes.Buffer
		if code := command(t.Context(), args, &said, &said); code == 0 || !strings.Contains(said.String(), want) {
			t.Errorf("%q: exit code %d, and %q", args, code, said.String())
		}
	}
}

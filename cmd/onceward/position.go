package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
)

const positionForms = "earliest, latest, an offset, a time such as 2026-03-01T12:00:00Z, or an age such as 90m or 7d"

// position is a flag that names a place in each partition.
type position struct {
	text   string
	offset int64     // if it is not negative
	time   time.Time // if it is not zero
}

func addPositionFlag(cmd *cobra.Command, name, initial, usage string) *position {
	p := &position{text: initial, offset: admin.Unknown}
	cmd.Flags().Var(p, name, usage+": "+positionForms)
	completeFlag(cmd, name, cobra.FixedCompletions([]string{"earliest", "latest"}, cobra.ShellCompDirectiveNoFileComp))
	return p
}

func (p *position) String() string { return p.text }

func (*position) Type() string { return "position" }

func (p *position) Set(text string) error {
	*p = position{text: strings.ToLower(text), offset: admin.Unknown}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil && offset >= 0 {
		p.offset = offset
	} else if at := parseTime(text); !at.IsZero() {
		p.time = at
	} else if age := parseAge(text); age > 0 {
		p.time = time.Now().Add(-age)
	} else if p.text != "earliest" && p.text != "latest" {
		return errors.New("it must be " + positionForms)
	}
	return nil
}

// parseAge also takes whole days. It returns 0 for what is no age.
func parseAge(text string) time.Duration {
	if count, ok := strings.CutSuffix(text, "d"); ok {
		days, err := strconv.ParseUint(count, 10, 16)
		if err != nil {
			return 0
		}
		return time.Duration(days) * 24 * time.Hour
	}
	age, _ := time.ParseDuration(text)
	return age
}

// parseTime reads RFC 3339 as databases and date(1) also write it. It returns the
// zero time for anything else, such as a time whose zone would have to be guessed.
func parseTime(text string) time.Time {
	text = strings.ToUpper(strings.Replace(strings.TrimSpace(text), " ", "T", 1))
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if at, err := time.Parse("2006-01-02T15:04:05"+zone, strings.ReplaceAll(text, " ", "")); err == nil {
			return at
		}
	}
	return time.Time{}
}

// locate returns the offset in each of the chosen partitions of a Readable topic.
// The latest is where the first open transaction begins, so none of that is passed over.
func (p *position) locate(ctx context.Context, client *admin.Client, topic admin.Topic, chosen []admin.Partition) (offsets map[int]int64, err error) {
	var atTime []int64
	if !p.time.IsZero() {
		if atTime, err = client.OffsetsAt(ctx, topic, p.time); err != nil {
			return nil, err
		}
	}
	offsets = map[int]int64{}
	for _, part := range chosen {
		offset := p.offset
		switch {
		case atTime != nil:
			offset = atTime[part.ID]
		case p.text == "earliest":
			offset = part.Start
		case p.text == "latest":
			offset = part.LastStable
		case offset < part.Start || offset > part.LastStable:
			return nil, fmt.Errorf("partition %d of topic %q runs from offset %d to %d, so %d is not in it: choose another, or other partitions with --partition",
				part.ID, topic.Name, part.Start, part.LastStable, offset)
		}
		offsets[int(part.ID)] = offset
	}
	return offsets, nil
}

// choosePartitions returns those with the ids, in order, or all if there are none.
func choosePartitions(topic admin.Topic, ids []int) ([]admin.Partition, error) {
	if len(ids) == 0 {
		return topic.Partitions, nil
	}
	var chosen []admin.Partition
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if id < 0 || id >= len(topic.Partitions) {
			return nil, fmt.Errorf("--partition is %d, and topic %q has 0 to %d", id, topic.Name, len(topic.Partitions)-1)
		}
		chosen = append(chosen, topic.Partitions[id])
	}
	return chosen, nil
}

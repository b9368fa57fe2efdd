package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/admin"
)

type group struct {
	Name    string   `json:"name"`
	State   string   `json:"state"` // empty if it could not be read
	Lag     int64    `json:"lag"`
	Members []member `json:"members"`
	Offsets []offset `json:"offsets"` // unknown lags first, then the largest
	History []int64  `json:"history"` // of Lag
}

type member struct {
	Client     string `json:"client"`
	Host       string `json:"host"`
	Partitions int    `json:"partitions"`
}

type offset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed int64  `json:"committed"`
	Lag       int64  `json:"lag"`
	Member    int    `json:"member"` // an index of Members, or admin.Unknown
}

// groupsOf keeps a group that is missing from r for as long as r is incomplete.
func groupsOf(r reading, before []group) []group {
	histories := map[string][]int64{}
	for _, g := range before {
		histories[g.Name] = g.History
	}
	groups := convert(r.groups, groupOf)
	for i, g := range groups {
		groups[i].History = extend(histories[g.Name], g.Lag)
		delete(histories, g.Name)
	}
	if r.missed != nil {
		for name, history := range histories {
			groups = append(groups, group{Name: name, Lag: admin.Unknown, Members: []member{}, Offsets: []offset{}, History: extend(history, admin.Unknown)})
		}
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}

func groupOf(g admin.Group) group {
	members, places := make([]member, len(g.Members)), map[string]int{"": admin.Unknown}
	for i, m := range g.Members {
		members[i], places[m.ID] = member{Client: Shown(m.ClientID), Host: Shown(strings.TrimPrefix(m.Host, "/"))}, i
		for _, partitions := range m.Assigned {
			members[i].Partitions += len(partitions)
		}
	}
	offsets := convert(g.Offsets, func(o admin.GroupOffset) offset {
		return offset{Shown(o.Topic), o.Partition, o.Committed, o.Lag, places[o.Member]}
	})
	slices.SortStableFunc(offsets, func(a, b offset) int { return cmp.Compare(uint64(b.Lag), uint64(a.Lag)) })
	return group{Name: Shown(g.Name), State: Shown(g.State), Lag: g.Lag, Members: members, Offsets: offsets}
}

// withGap returns groups as they are after a reading that failed.
func withGap(groups []group) []group {
	return convert(groups, func(g group) group {
		g.History = extend(g.History, admin.Unknown)
		return g
	})
}

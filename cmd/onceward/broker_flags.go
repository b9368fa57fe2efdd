package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/internal/wire"
)

const (
	defaultListen = "127.0.0.1:9092"
	maxNodes      = 9
)

// brokerFlags holds in config the flags that are a field as they stand.
type brokerFlags struct {
	config                   broker.Config
	peers, listen, advertise string
	console                  string
	security                 *securityFlags
}

func (f *brokerFlags) define(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.config.Dir, "dir", "", "`directory` for the data, with a folder for each node (required)")
	set.IntVar(&f.config.Nodes, "nodes", 3, "run this many `nodes`, on consecutive ports")
	set.IntVar(&f.config.NodeID, "node-id", 0, "run only the node with this `id` in --peers")
	set.StringVar(&f.peers, "peers", "", "every node of the cluster, as `1=HOST:PORT,2=HOST:PORT,...`")
	set.StringVar(&f.listen, "listen", "", "`HOST:PORT` that the first node binds (default "+defaultListen+", or the node's entry in --peers)")
	set.StringVar(&f.advertise, "advertise", "", "`HOST:PORT` that clients are given for the first node (default its entry in --peers, or what it binds)")
	set.StringVar(&f.console, "console", "", "also serve the console, /metrics and /healthz at `HOST:PORT`, such as 127.0.0.1:8080; they have no login")
	set.BoolVar(&f.config.NoSync, "no-sync", false, "acknowledge messages before they are on disk, as Kafka does; a power cut then loses some")
	set.Int64Var(&f.config.SegmentBytes, "segment-bytes", 64<<20, "the size in `bytes` at which a log starts a new file")
	set.DurationVar(&f.config.SessionTimeout, "session-timeout", 3*time.Second, "silence after which a node's partitions get other leaders")
	twiceNamed(set, &f.config.ReplicaLagTime, "replica-lag-time", "replica.lag.time.max.ms", 10*time.Second, "how long writes wait for a follower that is behind")
	set.DurationVar(&f.config.PreferredLeaderDelay, "preferred-leader-delay", 5*time.Second, "how long a node must be back in sync before it leads its partitions again; negative for never")
	twiceNamed(set, &f.config.GroupMinSessionTimeout, "group-min-session-timeout", "group.min.session.timeout.ms", 100*time.Millisecond,
		"the least session time-out that a member of a group may ask for")
	twiceNamed(set, &f.config.GroupInitialDelay, "group-initial-delay", "group.initial.rebalance.delay.ms", 0, "how long a new group waits for more members")
	f.security = addSecurityFlags(set)
}

// twiceNamed defines a duration that can also be given as in Kafka.
func twiceNamed(set *pflag.FlagSet, d *time.Duration, name, inKafka string, value time.Duration, usage string) {
	set.DurationVar(d, name, value, usage)
	set.Func(inKafka, "--"+name+" in `milliseconds`, under Kafka's name", func(text string) error {
		millis, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return fmt.Errorf("it must be a whole number of milliseconds, up to %d", math.MaxInt32)
		}
		*d = time.Duration(millis) * time.Millisecond
		return nil
	})
}

// resolve leaves to broker.Start what that can check. given tells whether a flag was set.
func (f *brokerFlags) resolve(given func(flag string) bool) (config broker.Config, err error) {
	config = f.config
	if config.SegmentBytes == 0 || config.SessionTimeout == 0 || config.ReplicaLagTime == 0 || config.PreferredLeaderDelay == 0 { // which Config takes for its default
		return config, errors.New("--segment-bytes, --session-timeout, --replica-lag-time and --preferred-leader-delay cannot be 0")
	}
	local, listen := config.Nodes, f.listen
	switch {
	case given("peers") != given("node-id"):
		return config, errors.New("--node-id and --peers go together: give both to run one node of a cluster, or neither to run them all")
	case given("peers"):
		if config.Peers, err = parsePeers(f.peers); err != nil {
			return config, err
		}
		if given("nodes") && config.Nodes != len(config.Peers) {
			return config, fmt.Errorf("--nodes is %d, but --peers names %d: leave --nodes out", config.Nodes, len(config.Peers))
		}
		if config.NodeID < 1 || config.NodeID > len(config.Peers) {
			return config, fmt.Errorf("--node-id is %d, and must be one of the ids in --peers", config.NodeID)
		}
		config.Nodes, local = len(config.Peers), 1
	case local < 1 || local > maxNodes:
		return config, fmt.Errorf("--nodes is %d, and must be from 1 to %d", local, maxNodes)
	case listen == "":
		listen = defaultListen
	}
	if config.Listen, err = consecutive("--listen", listen, local); err == nil {
		config.Advertise, err = consecutive("--advertise", f.advertise, local)
	}
	if err == nil {
		config.Security, err = f.security.security(len(config.Peers) > 1)
	}
	return config, err
}

// parsePeers returns the addresses in the order of their ids.
func parsePeers(list string) ([]string, error) {
	entries := strings.Split(list, ",")
	peers := make([]string, len(entries))
	for _, entry := range entries {
		digits, addr, _ := strings.Cut(strings.TrimSpace(entry), "=")
		id, err := strconv.Atoi(digits)
		if err == nil {
			_, _, err = wire.SplitAddr(addr)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("--peers has %q, and each entry must be ID=HOST:PORT, such as 1=127.0.0.1:9092 or 1=[::1]:9092", entry)
		case id < 1 || id > len(peers) || peers[id-1] != "":
			return nil, fmt.Errorf("--peers has %q, and its %d entries must have the ids 1 to %[2]d, each once", entry, len(peers))
		}
		peers[id-1] = addr
	}
	return peers, nil
}

// consecutive returns n addresses from first on, or none if that is empty. Port 0 leaves each port to the system.
func consecutive(flag, first string, n int) (addrs []string, err error) {
	if first == "" {
		return nil, nil
	}
	host, port, err := wire.SplitAddr(first)
	if err != nil {
		return nil, fmt.Errorf("%s: %w, as in %s", flag, err, defaultListen)
	}
	if port+n-1 > math.MaxUint16 {
		return nil, fmt.Errorf("%s: %d nodes need %[2]d ports from %d on, and the last port is %d", flag, n, port, math.MaxUint16)
	}
	for i := range n {
		addrs = append(addrs, net.JoinHostPort(host, strconv.Itoa(port+i*min(port, 1))))
	}
	return addrs, nil
}

// inTermsOfFlags words an error about broker.Config for someone who gave flags.
func inTermsOfFlags(err error) error {
	words := regexp.MustCompile(`ID|[A-Z][a-z]+`)
	field := regexp.MustCompile(`broker\.Config\.(Security\.)?(\w+)(\[\d+\])?`)
	otherwise := map[string]string{
		"Security": "the broker", "TLS": "--tls-cert", "Users": "--users-file", "Mechanisms": "--sasl-mechanisms", "ClusterSecret": "the cluster secret",
	}
	fieldAndFlag := regexp.MustCompile(`[A-Z]\w+ \((--[a-z-]+)\)`)
	return errors.New(field.ReplaceAllStringFunc(fieldAndFlag.ReplaceAllString(err.Error(), "$1"), func(match string) string {
		name := field.FindStringSubmatch(match)[2]
		return cmp.Or(otherwise[name], "--"+strings.ToLower(strings.Join(words.FindAllString(name, -1), "-")))
	}))
}

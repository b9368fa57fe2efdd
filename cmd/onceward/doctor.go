package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/doctor"
	"github.com/onceward/onceward/internal/stores"
)

// diagnosis is what doctor prints.
type diagnosis struct {
	Findings []doctor.Finding `json:"findings"`
	Failures int              `json:"failures"`
	Warnings int              `json:"warnings"`
}

type doctorFlags struct {
	cmd       *cobra.Command
	store     *storeFlags
	client    *clientFlags
	retention time.Duration
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor [TOPIC...]", Short: "Check a deployment for settings that can lose or double a message",
		Long: `Check the topics named, or all, and the stores' servers against what exactly-once handling needs.
It changes nothing, says what to change, and exits with 1 if a check fails.`,
		Example: "  onceward doctor orders --brokers kafka-1:9092 --mysql \"$DSN\" --store billing",
	}
	f := &doctorFlags{cmd: cmd, store: addStoreFlags(cmd)}
	cmd.Flags().BoolVar(&f.store.common.AssumeDurable, "assume-durable", false, "the Redis store has Config.AssumeDurable")
	cmd.Flags().DurationVar(&f.retention, "dedup-retention", 0, "judge the topics by this Config.Retention, in place of the one that the store has recorded")
	out := addOutputFlag(cmd)
	f.client = addClientFlags(cmd)
	cmd.ValidArgsFunction = f.client.completeTopics(math.MaxInt)
	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		findings, err := f.check(cmd.Context(), topics)
		if err != nil {
			return err
		}
		d := diagnosis{Findings: findings}
		for _, finding := range findings {
			switch finding.Level {
			case doctor.Failure:
				d.Failures++
			case doctor.Warning:
				d.Warnings++
			}
		}
		if err := show(out, d, d.draw); err != nil || d.Failures == 0 {
			return err
		}
		return fmt.Errorf("%d of %d checks failed", d.Failures, len(findings))
	}
	return cmd
}

// check returns an error only for flags that it cannot use.
func (f *doctorFlags) check(ctx context.Context, topics []string) (findings []doctor.Finding, err error) {
	locations, err := f.store.locations()
	switch {
	case err != nil:
		return nil, err
	case f.retention < 0:
		return nil, fmt.Errorf("--dedup-retention is %v, and must be more than 0", f.retention)
	case len(locations) == 0 && f.cmd.Flag("store").Changed:
		return nil, fmt.Errorf("--store needs its server: give %s", storeChoices)
	}
	client, err := f.client.admin()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	defer startProgress(f.cmd.ErrOrStderr(), func() string { return "waiting for answers" })()

	ofStores, recorded := checkStores(ctx, locations)
	if len(locations) > 0 && len(topics) == 0 && f.retention == 0 && !f.cmd.Flag("brokers").Changed && os.Getenv(variableFor("brokers")) == "" {
		findings = append(findings, notChecked("cluster", "give --brokers"))
	} else if findings, err = (doctor.Cluster{Admin: client, Timeout: f.client.timeout, Topics: topics, DedupRetention: cmp.Or(f.retention, recorded)}).Check(ctx); err != nil {
		findings = append(findings, doctor.Finding{
			Level: doctor.Failure, Subject: "cluster", Check: "reachable", Found: strings.ReplaceAll(explain(err), "\n", "; "),
			Fix: "give the --brokers, TLS and SASL flags that the service uses, and see that the nodes are up",
		})
	}
	if len(locations) == 0 {
		findings = append(findings, notChecked("store", "give "+storeChoices))
	} else if locations[0].Name == "" {
		findings = append(findings, notChecked("store", "give --store, to check its Retention and what waits in it, as well as its server"))
	}
	return append(findings, ofStores...), ctx.Err()
}

// checkStores also returns the shortest Retention that any of them has recorded, or 0.
func checkStores(ctx context.Context, locations []stores.Location) (findings []doctor.Finding, shortest time.Duration) {
	for _, l := range locations {
		found, retention := doctor.Store(ctx, l)
		if findings = append(findings, found...); retention > 0 {
			shortest = min(retention, cmp.Or(shortest, retention))
		}
	}
	return findings, shortest
}

func notChecked(subject, fix string) doctor.Finding {
	return doctor.Finding{Level: doctor.Warning, Subject: subject, Check: "given", Found: "it was not checked", Fix: fix}
}

func (d diagnosis) draw(p *page) {
	for i, f := range d.Findings {
		if i == 0 || f.Subject != d.Findings[i-1].Subject {
			p.line(f.Subject)
		}
		level := string(f.Level)
		if f.Level == doctor.Failure {
			level = strings.ToUpper(level)
		}
		if p.line(fmt.Sprintf("  %-8s %s", level, f.Found)); f.Fix != "" {
			p.line(fmt.Sprintf("  %-8s fix: %s", "", f.Fix))
		}
	}
	p.line("")
	p.line(fmt.Sprintf("Failures: %d. Warnings: %d.", d.Failures, d.Warnings))
}

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/integration/internal/service"
)

// archiveKafka returns an archive of the classes that a start loads, such as Kafka's own image has.
func (r *rig) archiveKafka(ctx context.Context) (string, error) {
	classpath, err := service.KafkaClasspath()
	if err != nil {
		return "", err
	}
	c, err := r.layKafka(kafkaTuning{hastyJVM + " -XX:DumpLoadedClassList=" + filepath.Join(r.dir, "%p.classes"), hastySettings})
	if err != nil {
		return "", err
	}
	if _, err := fromNothing(ctx, c); err != nil {
		return "", err
	}
	// The lists of the three nodes and of their formatting are joined, without each one's own numbers.
	lists, err := filepath.Glob(filepath.Join(r.dir, "*.classes"))
	if err != nil {
		return "", err
	}
	var joined bytes.Buffer
	listed := map[string]bool{}
	for _, list := range lists {
		text, err := os.ReadFile(list)
		if err != nil {
			return "", err
		}
		for line := range strings.Lines(string(text)) {
			if !strings.HasPrefix(line, "@") {
				line, _, _ = strings.Cut(line, " id: ")
			}
			if line = strings.TrimSpace(line); !listed[line] {
				listed[line] = true
				fmt.Fprintln(&joined, line)
			}
		}
	}
	list, archive := filepath.Join(r.dir, "kafka.list"), filepath.Join(r.dir, "kafka.jsa")
	if err := os.WriteFile(list, joined.Bytes(), 0o600); err != nil {
		return "", err
	}
	dump := exec.CommandContext(ctx, "java", "-Xshare:dump", "-XX:+UseSerialGC", "-XX:SharedClassListFile="+list,
		"-XX:SharedArchiveFile="+archive, "-cp", classpath)
	service.DieWithParent(dump)
	if said, err := dump.CombinedOutput(); err != nil {
		return "", fmt.Errorf("archive Kafka's classes: %w\n%s", err, said)
	}
	return archive, nil
}

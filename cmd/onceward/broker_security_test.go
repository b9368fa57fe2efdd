package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/broker"
)

func securityFrom(apart bool, args ...string) (broker.Security, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	f := addSecurityFlags(flags)
	if err := flags.Parse(args); err != nil {
		return broker.Security{}, err
	}
	return f.security(apart)
}

func secretsFile(t *testing.T, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "secrets")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestUsersFile(t *testing.T) {
	s, err := securityFrom(false, "--users-file", secretsFile(t, "\ufeff# staff\r\napp = se=sa#me \r\n\njob=barley"))
	if want := map[string]string{"app": "se=sa#me", "job": "barley"}; err != nil || !maps.Equal(s.Users, want) {
		t.Errorf("got %v, %v", s.Users, err)
	}
	if s, err := securityFrom(false, "--users-file", secretsFile(t, "\xff\xfea\x00=\x00b\x00")); s.Users["a"] != "b" {
		t.Errorf("from UTF-16: got %q, %v", s.Users, err)
	}
	for content, want := range map[string]string{"app:sesame": "line 1", "app=sesame\napp=sesame": "line 2", "# app=sesame": "no user", "app=": "line 1"} {
		_, err := securityFrom(false, "--users-file", secretsFile(t, content))
		if said := fmt.Sprint(err); !strings.Contains(said, want) || strings.Contains(said, "sesame") {
			t.Errorf("%q: got %v, want %q and no password", content, err, want)
		}
	}
}

func TestAClientAuthorityAloneIsRefused(t *testing.T) {
	if _, err := securityFrom(false, "--tls-client-ca", "ca.pem"); !strings.Contains(fmt.Sprint(err), "--tls-cert") {
		t.Errorf("got %v", err)
	}
}

func TestNodesThatStartAtOnceShareASecret(t *testing.T) {
	for _, variable := range []string{"XDG_CONFIG_HOME", "HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	t.Setenv(secretVariable, "")
	dir, _ := os.UserConfigDir()
	dir = filepath.Join(dir, "onceward")
	if s, err := securityFrom(false); s.ClusterSecret != "" || err != nil {
		t.Errorf("nodes in one process need no file: %v", err)
	}
	secrets := make([]string, 9)
	var nodes sync.WaitGroup
	for i := range secrets {
		nodes.Go(func() {
			s, err := securityFrom(true)
			if secrets[i] = s.ClusterSecret; err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	if secrets = slices.Compact(secrets); len(secrets) != 1 || len(secrets[0]) < 32 {
		t.Fatalf("the nodes have %q", secrets)
	}
	file := filepath.Join(dir, "cluster-secret")
	left, _ := os.ReadDir(dir)
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || len(left) != 1 {
		t.Fatalf("the folder has %v: %v, %v", left, info, err)
	}
	if err := os.Chmod(file, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := securityFrom(true); !strings.Contains(fmt.Sprint(err), "other users") {
		t.Errorf("a secret that all can read: %v", err)
	}

	t.Setenv(secretVariable, "from the environment")
	if s, err := securityFrom(true); s.ClusterSecret != "from the environment" {
		t.Errorf("got %q, %v", s.ClusterSecret, err)
	}
	if s, err := securityFrom(true, "--cluster-secret-file", secretsFile(t, "\ufefffrom a file\r\n")); s.ClusterSecret != "from a file" {
		t.Errorf("got %q, %v", s.ClusterSecret, err)
	}
}

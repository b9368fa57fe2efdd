package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const secretVariable = "ONCEWARD_CLUSTER_SECRET"

// clusterSecret takes the named file, else the environment, else the user's own file if a secret is needed.
func clusterSecret(file string, needed bool) (secret string, err error) {
	if file != "" {
		if secret, err = readSecret(file); err != nil {
			return "", fmt.Errorf("--cluster-secret-file: %w", err)
		}
		return secret, nil
	}
	if secret = strings.TrimSpace(os.Getenv(secretVariable)); secret != "" || !needed {
		return secret, nil
	}
	if secret, err = usersOwnSecret(); err != nil {
		return "", fmt.Errorf("the nodes need a secret, which --cluster-secret-file or %s can also give: %w", secretVariable, err)
	}
	return secret, nil
}

func readSecret(file string) (string, error) {
	content, err := readText(file)
	secret := strings.TrimSpace(content)
	if err == nil && secret == "" {
		err = fmt.Errorf("the cluster secret in %s is empty", file)
	}
	return secret, err
}

func usersOwnSecret() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "onceward", "cluster-secret")
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		err = createSecret(file)
	} else if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		err = fmt.Errorf("other users have access to %s: delete it, or set its mode to 600", file)
	}
	if err != nil {
		return "", err
	}
	return readSecret(file)
}

// createSecret links a finished draft into place. A link replaces nothing, so of
// several processes one wins, and none reads half a secret.
func createSecret(file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(file), "draft-") // with mode 600
	if err != nil {
		return err
	}
	_, err = draft.WriteString(rand.Text() + rand.Text() + "\n")
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		if err = os.Link(draft.Name(), file); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return errors.Join(err, os.Remove(draft.Name()))
}

package main

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText reads a small file, which may start with the byte order mark of UTF-8 or UTF-16.
func readText(file string) (string, error) {
	content, err := os.ReadFile(file)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	return string(content), err
}

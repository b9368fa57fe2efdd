package disk_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

var format = disk.Format{Magic: "TEST", Version: 2}

func TestUnsealNoticesEveryFlippedBitAndCut(t *testing.T) {
	sealed := format.Seal([]byte("body"))
	if body, err := format.Unseal(sealed); err != nil || string(body) != "body" {
		t.Fatalf("Unseal = %q, %v", body, err)
	}
	for bit := range 8 * len(sealed) {
		flipped := bytes.Clone(sealed)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, bad := range [][]byte{flipped, sealed[:bit/8]} {
			if _, err := format.Unseal(bad); !errors.Is(err, disk.ErrDamaged) {
				t.Fatalf("Unseal(%x) = %v", bad, err)
			}
		}
	}
}

func TestNewerVersionIsNotTakenForDamage(t *testing.T) {
	if _, err := format.Unseal(disk.Format{Magic: "TEST", Version: 3}.Seal(nil)); !errors.Is(err, disk.ErrNewer) {
		t.Fatal(err)
	}
}

func TestWriteOutlivesPowerLoss(t *testing.T) {
	sim := simdisk.New(disk.Dir(t.TempDir()), false, 1)
	for _, want := range []string{"first", "second"} {
		if err := errors.Join(format.Write(sim.Mount(), "file", []byte(want)), sim.LosePower()); err != nil {
			t.Fatal(err)
		}
		if got, err := format.Read(sim.Mount(), "file"); err != nil || string(got) != want {
			t.Fatalf("read %q, %v; want %q", got, err, want)
		}
	}
}

func FuzzUnseal(f *testing.F) {
	f.Add(format.Seal([]byte("body")))
	f.Fuzz(func(t *testing.T, content []byte) {
		if body, err := format.Unseal(content); err == nil && !bytes.HasSuffix(content, body) {
			t.Errorf("%q unseals to %q", content, body)
		}
		sealed := format.Seal(content)
		if body, err := format.Unseal(sealed); err != nil || !bytes.Equal(body, content) {
			t.Errorf("%q comes back as %q, %v", content, body, err)
		}
		sealed[len(content)] ^= 1
		if _, err := format.Unseal(sealed); !errors.Is(err, disk.ErrDamaged) {
			t.Errorf("with a changed bit: %v", err)
		}
	})
}

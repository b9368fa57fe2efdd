package controller

import (
	"encoding/json"
	"fmt"

	"github.com/onceward/onceward/broker/internal/disk"
)

// commandVersion covers the encoding of commands and what Apply does with
// them, since each start replays those after the snapshot.
const commandVersion = 1

// Command is one change, with exactly one of its fields set. Any node may
// propose it, and applying it twice does no harm.
type Command struct {
	Register      *Register      `json:",omitempty"`
	Fence         *Registration  `json:",omitempty"`
	Unfence       *Registration  `json:",omitempty"`
	Update        *Update        `json:",omitempty"`
	CreateTopic   *CreateTopic   `json:",omitempty"`
	AddPartitions *AddPartitions `json:",omitempty"`
	DeleteTopic   *TopicID       `json:",omitempty"`
	Configure     *Configure     `json:",omitempty"`
	Elect         *Elect         `json:",omitempty"`
}

// Entry is a command as Raft's log holds it.
type Entry struct {
	// Ticket lets the proposer recognise its command.
	Ticket string
	Command
}

// Encode returns the version byte and the entry as JSON.
func (e Entry) Encode() ([]byte, error) {
	body, err := json.Marshal(e)
	return append([]byte{commandVersion}, body...), err
}

// Decode reads what Encode wrote.
func Decode(data []byte) (Entry, error) {
	var e Entry
	if len(data) == 0 {
		return e, disk.ErrDamaged
	}
	if data[0] != commandVersion {
		return e, fmt.Errorf("controller command of version %d: %w", data[0], disk.ErrNewer)
	}
	return e, json.Unmarshal(data[1:], &e)
}

// Apply carries out the command that has the given index in Raft's log, or says why not.
func (m *Image) Apply(index uint64, c Command) error {
	e := editor{m, map[TopicID]bool{}}
	switch {
	case c.Register != nil:
		e.register(c.Register, int64(index))
	case c.Fence != nil:
		e.fence(*c.Fence)
	case c.Unfence != nil:
		e.unfence(*c.Unfence)
	case c.Update != nil:
		e.update(c.Update)
	case c.CreateTopic != nil:
		return m.createTopic(c.CreateTopic)
	case c.AddPartitions != nil:
		return m.addPartitions(c.AddPartitions)
	case c.DeleteTopic != nil:
		return m.deleteTopic(*c.DeleteTopic)
	case c.Configure != nil:
		return e.configure(c.Configure)
	case c.Elect != nil:
		e.electOnRequest(c.Elect)
	}
	return nil
}

package redisdedup

import (
	"encoding"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
)

// Limits on the commands queued on one Lease. A later version may raise them.
const (
	// MaxCommands is the most commands.
	MaxCommands = 1000
	// MaxCommandWords is the most words in one command, its name included.
	MaxCommandWords = 4096
	// MaxQueuedBytes is the most bytes in the words of all commands.
	MaxQueuedBytes = 4 << 20
)

// appendCommands appends commands to args as lua/finish.lua reads them, and
// returns their bytes. Every word becomes a string here, because one that go-redis
// cannot write would fail the other workers' steps in the batch too.
func appendCommands(args []any, commands []redis.Cmder) (_ []any, size int, err error) {
	if len(commands) > MaxCommands {
		return nil, 0, fmt.Errorf("the queue is %w: %d commands, and the limit is %d", dedup.ErrTooLarge, len(commands), MaxCommands)
	}
	args = append(args, len(commands))
	for i, command := range commands {
		err := checkCommand(command)
		args = append(args, len(command.Args()))
		for _, arg := range command.Args() {
			if err != nil {
				break
			}
			var word string
			word, err = wordOf(arg)
			args, size = append(args, word), size+len(word)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("command %d of %d, %.200q: %w", i+1, len(commands), command.Name(), err)
		}
	}
	return args, size, limits.CheckBytes("the queue", size, MaxQueuedBytes)
}

func checkCommand(command redis.Cmder) error {
	switch words := len(command.Args()); {
	case words == 0:
		return errors.New("it is empty")
	case words > MaxCommandWords:
		return fmt.Errorf("it is %w: %d words, and the limit is %d", dedup.ErrTooLarge, words, MaxCommandWords)
	}
	// These have keys, so Redis would object only after running the commands before them.
	switch strings.TrimSuffix(command.Name(), "_ro") {
	case "eval", "evalsha", "fcall", "watch", "migrate", "ssubscribe", "sunsubscribe":
		return errors.New("it cannot run inside the script that writes the marker")
	}
	return command.Err()
}

// wordOf returns what go-redis would send for arg.
func wordOf(arg any) (string, error) {
	switch arg := arg.(type) {
	case nil:
		return "", nil
	case string:
		return arg, nil
	case []byte:
		return string(arg), nil
	case net.IP:
		return string(arg), nil
	case time.Time:
		return arg.Format(time.RFC3339Nano), nil
	case *time.Time:
		// It is a BinaryMarshaler too, but is sent as text.
	case encoding.BinaryMarshaler:
		word, err := arg.MarshalBinary()
		return string(word), err
	}
	switch value := reflect.ValueOf(arg); {
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10), nil
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10), nil
	case value.CanFloat():
		return strconv.FormatFloat(value.Float(), 'f', -1, 64), nil
	case value.Kind() == reflect.String:
		return value.String(), nil
	case value.Kind() == reflect.Bool && value.Bool():
		return "1", nil
	case value.Kind() == reflect.Bool:
		return "0", nil
	case value.Kind() == reflect.Pointer && value.Type().Elem().Kind() != reflect.Pointer:
		if value.IsNil() {
			value = reflect.New(value.Type().Elem())
		}
		return wordOf(value.Elem().Interface())
	}
	return "", fmt.Errorf("a %T cannot be sent to Redis: implement encoding.BinaryMarshaler", arg)
}

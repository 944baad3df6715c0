// Package checkpoint defines the state that a sink stores together with the
// data, and the compare-and-swap that guards it.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"millrace/internal/fault"
)

// Format is the version of the stored state. A program refuses a newer one.
const Format = 1

var (
	// ErrFenced means that another process owns the pipeline. The loser stays out.
	ErrFenced = fault.Fix(errors.New("another process has taken over this pipeline"),
		"run one process for each pipeline; this one committed nothing after the takeover")
	// ErrStale means that the state changed under its owner, who must read it again.
	ErrStale = fault.Transient(errors.New("the stored checkpoint has changed"))
)

// Version is what a commit compares and swaps.
type Version struct {
	// Epoch counts takeovers. Only the process that started it may commit.
	Epoch int64 `json:"epoch"`
	// Counter counts changes of the state, within and across epochs.
	Counter int64 `json:"counter"`
}

// Claim returns the version to store when a process opens the sink. A process
// that held no epoch takes over; one that reopens must still be the owner. The
// counter moves either way, so that no earlier commit in flight can land.
func (v Version) Claim(held int64) (Version, error) {
	if held == 0 {
		return Version{v.Epoch + 1, v.Counter + 1}, nil
	}
	if held != v.Epoch {
		return v, ErrFenced
	}
	return v.Next(), nil
}

// Next returns the version that a commit on top of v stores.
func (v Version) Next() Version { return Version{v.Epoch, v.Counter + 1} }

// Expect returns nil if the stored version is v, else ErrFenced or ErrStale.
func (v Version) Expect(stored Version) error {
	switch {
	case stored.Epoch != v.Epoch:
		return ErrFenced
	case stored.Counter != v.Counter:
		return ErrStale
	}
	return nil
}

// State is all that a pipeline needs to resume. It is zero before the first run.
type State struct {
	Version
	Entries Entries `json:"entries"`
}

// CheckFormat refuses state that a newer program wrote.
func CheckFormat(stored int) error {
	if stored > Format {
		return fault.Fix(fmt.Errorf("the stored checkpoint has format %d, and this program reads up to %d", stored, Format),
			"run the Millrace version that wrote it, or a later one")
	}
	return nil
}

// Entries are the parts of a state as UTF-8 text, under keys such as
// "offset/events/3". A commit writes only the entries that changed, so its cost
// does not grow with the number of tables. In an update, "" removes an entry.
type Entries map[string]string

// OffsetPrefix starts the entries that each hold the next offset of one partition.
// They are the only ones that the members of a group may differ on.
const OffsetPrefix = "offset/"

// Apply changes e by an update.
func (e Entries) Apply(update Entries) {
	for key, value := range update {
		if value == "" {
			delete(e, key)
		} else {
			e[key] = value
		}
	}
}

// Merge adds a later update to this one.
func (e Entries) Merge(later Entries) { maps.Copy(e, later) }

// Under yields, in order, the rest of each key that starts with prefix, and its value.
func (e Entries) Under(prefix string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, key := range slices.Sorted(maps.Keys(e)) {
			if rest, ok := strings.CutPrefix(key, prefix); ok && !yield(rest, e[key]) {
				return
			}
		}
	}
}

// Encode returns the JSON entry for a value of plain structs, slices and strings.
func Encode[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // only a type that JSON cannot hold, which no input causes
	}
	return string(text)
}

// Decode reads an entry that Encode wrote.
func Decode[T any](key, entry string) (T, error) {
	var value T
	if err := json.Unmarshal([]byte(entry), &value); err != nil {
		return value, fault.Fix(fmt.Errorf("checkpoint entry %q is damaged: %w", key, err),
			"restore the sink's state from a backup, or start again under a new pipeline name")
	}
	return value, nil
}

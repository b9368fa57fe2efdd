package main

import "fmt"

// tuning tells how the peer's settings were found.
type tuning struct {
	Chosen string  `json:"chosen"`
	Tried  []probe `json:"tried,omitempty"`
}

type probe struct {
	Settings string  `json:"settings"`
	Figure   float64 `json:"figure"`
}

// tuner returns the peer at its best.
type tuner func(row row, try func(trial) ([]float64, error)) (trial, tuning, error)

// knob returns the variations of settings in one respect.
type knob[S comparable] func(settings S) []S

func vary[S, V comparable](field func(*S) *V, values ...V) knob[S] {
	return func(settings S) (all []S) {
		for _, v := range values {
			*field(&settings) = v
			all = append(all, settings)
		}
		return all
	}
}

// search starts from a good guess, and turns one knob after another to its best value.
func search[S comparable](guess S, peer func(S) trial, knobs ...knob[S]) tuner {
	return func(row row, try func(trial) ([]float64, error)) (trial, tuning, error) {
		var log tuning
		best, figures := guess, map[S]float64{}
		for _, turn := range knobs {
			for _, settings := range append([]S{best}, turn(best)...) {
				if _, tried := figures[settings]; tried {
					continue
				}
				figure, err := betterOfTwo(row, try, peer(settings))
				if err != nil {
					return nil, log, fmt.Errorf("with %+v: %w", settings, err)
				}
				figures[settings] = figure
				log.Tried = append(log.Tried, probe{fmt.Sprintf("%+v", settings), figure})
				if row.advantage(figure, figures[best]) > 1 {
					best = settings
				}
			}
		}
		log.Chosen = fmt.Sprintf("%+v", best)
		return peer(best), log, nil
	}
}

// betterOfTwo keeps a cold server, or one disturbed run, from ruling good settings out.
func betterOfTwo(row row, try func(trial) ([]float64, error), t trial) (float64, error) {
	first, err := try(t)
	if err != nil {
		return 0, err
	}
	second, err := try(t)
	if err != nil {
		return 0, err
	}
	if row.advantage(first[0], second[0]) > 1 {
		return first[0], nil
	}
	return second[0], nil
}

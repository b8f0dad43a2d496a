package judge

import (
	"fmt"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const (
	// maxSilence is how long the control plane may give no answer before the run ends.
	maxSilence = 45 * time.Second
	apiServer  = "the API server or etcd"
	self       = "scalesim itself, which was suspended or starved,"
	// longestTick is a pause in the timeline that only scalesim's own standing still explains.
	longestTick = 2 * time.Second
)

// silences are the times at which parts of the control plane gave no answer. Watches
// retry without a word, so a wait would otherwise blame the pods for them.
type silences []silence

type silence struct {
	who string
	world.Span
}

func (all *silences) note(e timeline.Silence, now time.Duration) {
	who := apiServer
	if e.Component != "" {
		who = e.Component + ", which is frozen,"
	}
	i := slices.IndexFunc(*all, func(s silence) bool { return s.who == who && s.To == world.Never })
	switch {
	case i < 0 && !e.Over:
		*all = append(*all, silence{who, world.Span{From: now, To: world.Never}})
	case i < 0 || !e.Over:
	case now-(*all)[i].From < time.Second:
		*all = slices.Delete(*all, i, i+1)
	default:
		(*all)[i].To = now
	}
}

// notePause takes a stretch without any entry for a silence of scalesim's own. Whatever seemed silent meanwhile was not.
func (all *silences) notePause(from, to time.Duration) {
	if to-from > longestTick {
		*all = append(slices.DeleteFunc(*all, func(s silence) bool { return s.To == world.Never }), silence{self, world.Span{From: from, To: to}})
	}
}

// lasting finds the longest silence that has not ended.
func (all silences) lasting(now time.Duration) (longest time.Duration, who string) {
	return slices.DeleteFunc(slices.Clone(all), func(s silence) bool { return s.To != world.Never }).longest(0, now)
}

// longest finds the longest silence between two times. A frozen component is
// preferred to the API server's silence that follows from it.
func (all silences) longest(from, to time.Duration) (longest time.Duration, who string) {
	for _, s := range all {
		during := s.Within(world.Span{From: from, To: to})
		length := during.To - during.From
		if length > 0 && (who == "" || who == apiServer || s.who != apiServer && length > longest) {
			who = s.who
		}
		longest = max(longest, length)
	}
	return longest, who
}

// explain adds to an error which component is frozen, if one is.
func (all silences) explain(from, to time.Duration, err error) error {
	if _, who := all.longest(from, to); who != "" && who != apiServer {
		return fmt.Errorf("%w: %s does not answer", err, who)
	}
	return err
}

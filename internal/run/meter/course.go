package meter

import (
	"math"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// shortestBurst is the least time over which cores are measured. CPU time comes in ticks of 10 ms.
const shortestBurst = memoryInterval * 4 / 5

// course is how one process's use has gone over a period.
type course struct {
	first, last look
	// byteSeconds is the area below its memory.
	byteSeconds float64
	// burst is where the time began that is too short to give its cores yet.
	burst     look
	peakCores float64
}

type look struct {
	at                 time.Duration
	cpuSeconds, memory float64
}

func (p *Period) follow(name string, now look) {
	c := p.courses[name]
	if c == nil {
		p.courses[name] = &course{first: now, last: now, burst: now}
		return
	}
	c.byteSeconds += (c.last.memory + now.memory) / 2 * (now.at - c.last.at).Seconds()
	c.last = now
	if length := now.at - c.burst.at; length >= shortestBurst {
		c.peakCores, c.burst = max(c.peakCores, (now.cpuSeconds-c.burst.cpuSeconds)/length.Seconds()), now
	}
}

// addCourses completes the usages of a period that has been closed.
func (p *Period) addCourses(usages []result.Usage, length time.Duration) {
	rounded := func(cores float64) *float64 { return new(math.Round(cores*1000) / 1000) }
	for i := range usages {
		usage, c := &usages[i], p.courses[usages[i].Name]
		if c == nil || length <= 0 || c.last.at <= c.first.at {
			continue
		}
		mean := usage.CPUSeconds / length.Seconds()
		usage.MeanCores, usage.PeakCores = rounded(mean), rounded(max(mean, c.peakCores))
		usage.MeanMemoryBytes = new(math.Round(c.byteSeconds / (c.last.at - c.first.at).Seconds()))
	}
}

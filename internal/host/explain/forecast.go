package explain

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tilec/internal/prediction"
)

// leastShown is the smallest share of the time that gets a row.
const leastShown = 0.0005

// forecast is a prediction as the report words it.
type forecast struct {
	Summary []string
	Causes  []cause
	Lines   []costlyLine
	Waves   *wavePicture
}

// cause is one activity's share of the hot loop's time.
type cause struct {
	Activity prediction.Activity
	Share    float64
}

// costlyLine is a line of source with the time that the matrix cores lose to it.
type costlyLine struct {
	Place, Text string
	Share       float64
	Causes      []cause
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// forecastOf takes the name and the lines of the kernel's own file. A launch that multiplies nothing has no forecast.
func forecastOf(launch prediction.Launch, file string, source []string) *forecast {
	if launch.Busy == 0 {
		return nil
	}
	f, loop := &forecast{}, launch.Loop
	say := func(format string, args ...any) { f.Summary = append(f.Summary, fmt.Sprintf(format, args...)) }
	if loop == nil {
		say("The matrix cores are busy %s of the time. No loop runs long enough to settle.", percent(launch.Busy))
	} else {
		say("The matrix cores are busy %s of the time in the hot loop, and %s with all that is around it.", percent(loop.Busy), percent(launch.Busy))
	}
	say("The fullest compute unit gets %s of %s, and holds %d at a time.", plural(launch.Workgroups, "workgroup"), plural(launch.Waves, "wave"), launch.Resident)
	if loop == nil {
		return f
	}
	if loop.LineUse > 0 {
		say("It has %.0f KiB of cache lines in flight on average, and uses %.0f%% of their bytes.", loop.BytesInFlight/1024, 100*min(loop.LineUse, 1))
	}
	f.Causes, f.Lines, f.Waves = causesOf(loop.Losses), costlyLines(loop.Losses, file, source), pictureOf(loop.Timeline)
	return f
}

// causesOf adds up losses by activity, the largest first.
func causesOf(losses []prediction.Loss) []cause {
	causes := make([]cause, prediction.Activities)
	for _, loss := range losses {
		causes[loss.Activity] = cause{loss.Activity, causes[loss.Activity].Share + loss.Share}
	}
	slices.SortStableFunc(causes, func(a, b cause) int { return cmp.Compare(b.Share, a.Share) })
	return slices.DeleteFunc(causes, func(c cause) bool { return c.Share < leastShown })
}

func costlyLines(losses []prediction.Loss, file string, source []string) (lines []costlyLine) {
	const mostLines, mostCauses = 8, 3
	byPlace := map[string][]prediction.Loss{}
	for _, loss := range losses {
		place := filepath.Base(loss.Source)
		if loss.Source == "" || strings.HasSuffix(place, ":0") {
			place = "no line"
		}
		byPlace[place] = append(byPlace[place], loss)
	}
	for place, losses := range byPlace {
		l := costlyLine{Place: place, Causes: causesOf(losses)}
		for _, loss := range losses {
			l.Share += loss.Share
		}
		if n, err := strconv.Atoi(strings.TrimPrefix(place, file+":")); err == nil && n <= len(source) {
			l.Text = strings.TrimSpace(source[n-1])
		}
		if l.Causes = l.Causes[:min(mostCauses, len(l.Causes))]; len(l.Causes) > 0 {
			lines = append(lines, l)
		}
	}
	slices.SortFunc(lines, func(a, b costlyLine) int { return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Place, b.Place)) })
	return lines[:min(mostLines, len(lines))]
}

package explain

import (
	"fmt"
	"strings"

	"tilec/internal/prediction"
)

// wavePicture draws a timeline, with a row for each wave and a unit of width for each clock.
type wavePicture struct {
	Clocks int
	Rows   []waveRow
	Legend []prediction.Activity
}

type waveRow struct {
	Label   string
	Strokes []stroke
}

// stroke is all the times at which one wave does one thing, as an SVG path.
type stroke struct {
	Activity prediction.Activity
	Path     string
}

func pictureOf(timeline prediction.Timeline) *wavePicture {
	picture := &wavePicture{Clocks: timeline.Clocks}
	var shown [prediction.Activities]bool
	for _, w := range timeline.Waves {
		var paths [prediction.Activities]strings.Builder
		for _, span := range w.Spans {
			fmt.Fprintf(&paths[span.Activity], "M%d 1H%d", span.From, span.To)
		}
		row := waveRow{Label: fmt.Sprintf("SIMD %d, workgroup %d", w.SIMD, w.Workgroup)}
		for activity := range prediction.Activities {
			if path := paths[activity].String(); path != "" {
				row.Strokes, shown[activity] = append(row.Strokes, stroke{activity, path}), true
			}
		}
		picture.Rows = append(picture.Rows, row)
	}
	for activity := range prediction.Activities {
		if shown[activity] {
			picture.Legend = append(picture.Legend, activity)
		}
	}
	return picture
}

package compare

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart.
var palette = []color.NRGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
}

// Plot draws each run's loss against the samples that it evaluated, and saves that under each path, by its extension.
func Plot(title string, outcomes []Outcome, target float64, paths ...string) error {
	plot.DefaultFont.Variant = "Sans"
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, "samples evaluated", "training loss"
	p.Legend.Left = true
	p.Add(plotter.NewGrid())

	for i, outcome := range outcomes {
		style := plotter.DefaultLineStyle
		style.Width, style.Color, style.Dashes = vg.Points(1.2), palette[i%len(palette)], plotutil.Dashes(i/len(palette))
		p.Legend.Add(outcome.Name, &plotter.Line{LineStyle: style})
		for _, run := range outcome.Runs {
			line := &plotter.Line{LineStyle: style}
			for _, point := range run.smoothed() {
				line.XYs = append(line.XYs, plotter.XY{X: float64(point.Samples), Y: point.Loss})
			}
			if run.Result != nil && len(line.XYs) > 0 {
				p.Add(line)
			}
		}
	}
	if p.X.Min < p.X.Max {
		goal := &plotter.Line{XYs: plotter.XYs{{X: p.X.Min, Y: target}, {X: p.X.Max, Y: target}}, LineStyle: plotter.DefaultLineStyle}
		goal.Color, goal.Dashes = color.Gray{Y: 110}, []vg.Length{vg.Points(4), vg.Points(3)}
		p.Add(goal)
		p.Legend.Add("target", goal)
	}
	// Methods differ by orders of magnitude on both axes. Some losses can be zero or less, though.
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		if axis.Min > 0 && axis.Max > 10*axis.Min {
			axis.Scale, axis.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: 8}
		}
	}
	for _, path := range paths {
		if err := p.Save(8*vg.Inch, 4.5*vg.Inch, path); err != nil {
			return err
		}
	}
	return nil
}

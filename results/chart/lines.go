package chart

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Series is one line. A Y that is NaN was not measured, and leaves a gap.
type Series struct {
	Name           string
	Color          color.NRGBA
	Dashed, Filled bool
	X, Y           []float64
}

// Panel is lines that share a Y axis.
type Panel struct {
	Series []Series
	Label  func(y float64) string
	Log    bool
	Least  float64 // that a linear axis reaches
}

// Axis is the X axis, from zero.
type Axis struct {
	Max   float64
	Step  float64 // between ticks; 0 chooses one
	Label func(x float64) string
}

func (s Series) empty() bool {
	return !slices.ContainsFunc(s.Y, func(y float64) bool { return !math.IsNaN(y) })
}

// Lines draws panels above each other. It returns nil if nothing was measured.
func Lines(title string, width, height float64, x Axis, panels ...Panel) []byte {
	var plots [][]*plot.Plot
	var legend []Series
	for _, panel := range panels {
		legend = append(legend, panel.Series...)
		if panel.Series = slices.DeleteFunc(slices.Clone(panel.Series), Series.empty); len(panel.Series) > 0 {
			plots = append(plots, []*plot.Plot{panel.plot(x)})
		}
	}
	if len(plots) == 0 || x.Max <= 0 {
		return nil
	}
	return render(title, vg.Length(width), vg.Length(height), func(c draw.Canvas) {
		for i, row := range plot.Align(plots, draw.Tiles{Rows: len(plots), Cols: 1, PadY: margin}, drawLegend(c, legend)) {
			plots[i][0].Draw(row[0])
		}
	})
}

// drawLegend flows along the top, and returns the rest of the canvas.
func drawLegend(c draw.Canvas, series []Series) draw.Canvas {
	const swatch = 16
	label, at := style(fontSize, muted), vg.Point{X: c.Min.X, Y: c.Max.Y}
	for _, s := range series {
		name := fit(label, s.Name, c.Size().X/2)
		if s.empty() {
			name += " (not measured)"
		}
		width := swatch + 4 + label.Width(name)
		if at.X+width > c.Max.X {
			at = vg.Point{X: c.Min.X, Y: at.Y - lineHeight}
		}
		c.StrokeLine2(s.lineStyle(), at.X, at.Y-fontSize/2-1, at.X+swatch, at.Y-fontSize/2-1)
		c.FillText(label, vg.Point{X: at.X + swatch + 4, Y: at.Y}, name)
		at.X += width + 12
	}
	c.Max.Y = at.Y - lineHeight - margin/2
	return c
}

func (s Series) lineStyle() draw.LineStyle {
	line := draw.LineStyle{Color: s.Color, Width: 1.8}
	if s.Dashed {
		line.Width, line.Dashes = 1.3, []vg.Length{4, 3}
	}
	return line
}

func (panel Panel) plot(x Axis) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.Add(&plotter.Grid{Horizontal: draw.LineStyle{Color: faint, Width: 0.7}})
	for _, s := range panel.Series {
		for _, points := range s.stretches(panel.Log) {
			line := &plotter.Line{XYs: points, LineStyle: s.lineStyle()}
			if s.Filled {
				line.FillColor = color.NRGBA{s.Color.R, s.Color.G, s.Color.B, 0x28}
			}
			if p.Add(line); len(points) == 1 {
				p.Add(&plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: s.Color, Radius: 1.5, Shape: draw.CircleGlyph{}}})
			}
		}
	}
	if x.Step == 0 {
		x.Step = roundStep(x.Max / 7)
	}
	p.X.Min, p.X.Max = 0, x.Max
	setTicks(&p.X, x.Step, x.Label)
	if panel.Log {
		p.Y.Min, p.Y.Max = math.Floor(p.Y.Min), math.Floor(p.Y.Max)+1
		setTicks(&p.Y, 1, func(y float64) string { return panel.Label(math.Pow(10, y)) })
	} else {
		top := max(p.Y.Max, panel.Least, 1e-3)
		step := roundStep(top / 5)
		p.Y.Min, p.Y.Max = 0, math.Ceil(top/step-0.1)*step
		p.Y.Max = max(p.Y.Max, top)
		setTicks(&p.Y, step, panel.Label)
	}
	p.Y.Color, p.Y.Tick.Color = color.Transparent, color.Transparent
	return p
}

// stretches splits a series at its gaps.
func (s Series) stretches(log bool) []plotter.XYs {
	all := []plotter.XYs{nil}
	for i, y := range s.Y {
		if math.IsNaN(y) {
			all = append(all, nil)
			continue
		}
		if log {
			y = math.Log10(max(y, 1))
		}
		all[len(all)-1] = append(all[len(all)-1], plotter.XY{X: s.X[i], Y: y})
	}
	return slices.DeleteFunc(all, func(points plotter.XYs) bool { return points == nil })
}

// roundStep rounds up to 1, 2 or 5 times a power of ten.
func roundStep(least float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(least)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*unit >= least {
			return multiple * unit
		}
	}
	return 10 * unit
}

func setTicks(axis *plot.Axis, step float64, label func(float64) string) {
	var ticks plot.ConstantTicks
	for i := 0.0; axis.Min+i*step <= axis.Max+step/1e6; i++ {
		value := min(axis.Min+i*step, axis.Max)
		ticks = append(ticks, plot.Tick{Value: value, Label: label(value)})
	}
	axis.Tick.Marker, axis.Tick.Length, axis.Padding = ticks, 5, 0
	axis.Color, axis.Tick.Color = Grey, Grey
	axis.Tick.Label.Font, axis.Tick.Label.Color = style(fontSize, muted).Font, muted
}

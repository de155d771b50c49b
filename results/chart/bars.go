package chart

import (
	"image/color"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Bar is a figure, with the range of the runs behind it.
type Bar struct {
	Name, Label      string
	Value, Low, High float64
	Color            color.NRGBA
}

// Bars draws one bar a row, from zero, with its name and label above it.
func Bars(title string, width float64, bars []Bar) []byte {
	const row, thickness = 38, 13
	var longest float64
	for _, b := range bars {
		longest = max(longest, b.High)
	}
	return render(title, vg.Length(width), vg.Length(len(bars)*row+lineHeight+3*margin), func(c draw.Canvas) {
		x := func(value float64) vg.Length { return c.X(value / longest) }
		name, label := style(fontSize+1, Ink), style(fontSize+1, muted)
		for i, b := range bars {
			y := c.Max.Y - vg.Length(i*row)
			b.Name = fit(name, b.Name, c.Size().X/2)
			indent := name.Width(b.Name) + margin
			c.FillText(name, vg.Point{X: c.Min.X, Y: y}, b.Name)
			c.FillText(label, vg.Point{X: c.Min.X + indent, Y: y}, fit(label, b.Label, c.Size().X-indent))
			if b.Value <= 0 {
				continue
			}
			y -= lineHeight
			c.SetColor(b.Color)
			c.Fill(vg.Rectangle{Min: vg.Point{X: c.Min.X, Y: y - thickness}, Max: vg.Point{X: max(x(b.Value), c.Min.X+1), Y: y}}.Path())
			c.StrokeLine2(draw.LineStyle{Color: Ink, Width: 1.2}, x(b.Low), y-thickness/2.0, x(b.High), y-thickness/2.0)
		}
	})
}

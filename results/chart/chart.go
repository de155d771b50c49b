// Package chart draws line and bar charts as SVG that needs no script or font file.
package chart

import (
	"bytes"
	"html"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The colours, which readers with a weak sense of red and green can tell apart.
var (
	Blue   = color.NRGBA{0x00, 0x72, 0xb2, 0xff}
	Orange = color.NRGBA{0xe6, 0x9f, 0x00, 0xff}
	Green  = color.NRGBA{0x00, 0x9e, 0x73, 0xff}
	Red    = color.NRGBA{0xd5, 0x5e, 0x00, 0xff}
	Purple = color.NRGBA{0xcc, 0x79, 0xa7, 0xff}
	Sky    = color.NRGBA{0x56, 0xb4, 0xe9, 0xff}
	Ink    = color.NRGBA{0x1f, 0x29, 0x37, 0xff}
	Grey   = color.NRGBA{0x8b, 0x94, 0xa3, 0xff}

	Palette = []color.NRGBA{Blue, Orange, Green, Red, Purple, Sky, Ink, Grey}

	faint = color.NRGBA{0xe5, 0xe7, 0xeb, 0xff}
	muted = color.NRGBA{0x55, 0x60, 0x70, 0xff}
)

const (
	fontSize   = 12
	lineHeight = 17
	margin     = 8
)

func style(size vg.Length, c color.Color) text.Style {
	return text.Style{
		Color: c, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		Handler: plot.DefaultTextHandler, YAlign: draw.YTop,
	}
}

// fit shortens text to a width.
func fit(s text.Style, label string, width vg.Length) string {
	runes := []rune(label)
	for n := min(len(runes), 200); n > 1 && s.Width(label) > width; n-- {
		label = string(runes[:n-1]) + "…"
	}
	return label
}

// render gives paint a white canvas under a title.
func render(title string, width, height vg.Length, paint func(draw.Canvas)) []byte {
	svg := vgsvg.New(width, height)
	c := draw.New(svg)
	c.SetColor(color.White)
	c.Fill(c.Path())
	c = draw.Crop(c, margin, -2*margin, margin, -margin)
	heading := style(fontSize+3, Ink)
	c.FillText(heading, vg.Point{X: c.Min.X, Y: c.Max.Y}, fit(heading, title, c.Size().X))
	paint(draw.Crop(c, 0, 0, 0, -lineHeight-margin))

	var out bytes.Buffer
	_, _ = svg.WriteTo(&out) // a buffer cannot fail
	_, body, _ := bytes.Cut(out.Bytes(), []byte("<svg "))
	// Arial and Helvetica have the widths of the font that the text was laid out in.
	body = bytes.ReplaceAll(body, []byte(`style="font-family:Liberation Sans;font-variant:normal;font-weight:normal;font-style:normal;`), []byte(`style="`))
	return append([]byte(`<svg role="img" aria-label="`+html.EscapeString(title)+`" font-family="Liberation Sans,Arial,Helvetica,sans-serif" `), body...)
}

package results

import (
	_ "embed" // for the page
	"html/template"
	"io"
)

//go:embed report.html
var pageTemplate string

// WriteHTML writes one page that needs no network and no script, with a section for each report.
func WriteHTML(w io.Writer, reports []Report) error {
	page, err := template.New("").Funcs(template.FuncMap{
		// The chart package escapes the text that it draws.
		"svg": func(chart []byte) template.HTML { return template.HTML(chart) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	var sections []section
	for _, r := range reports {
		sections = append(sections, r.section())
	}
	return page.Execute(w, sections)
}

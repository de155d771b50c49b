// Package dashboard serves the page on which an operator watches a broker.
//
// The page is the files of static/, as they are: there is no build step. It
// reads the JSON API at api/ beside it, uses only relative URLs and has no
// inline script or style, so it works under any prefix and a strict
// Content-Security-Policy.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var embedded embed.FS

// Handler serves the page at "/" and its files beside it. The caller checks
// logins and sets the security headers.
func Handler() http.Handler {
	files, _ := fs.Sub(embedded, "static") // fails only for a malformed name
	return http.FileServerFS(files)
}

package main

import (
	"embed"
	"slices"
	"strings"
	"text/template"

	"github.com/alecthomas/kong"
)

//go:embed completion
var completionTemplates embed.FS

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCmd) Help() string {
	return `Examples:

	source <(spillway completion bash)
	spillway completion zsh > "${fpath[1]}/_spillway"
	spillway completion fish > ~/.config/fish/completions/spillway.fish`
}

// Run fills the shell's template from the parser's own model of the commands.
func (c *completionCmd) Run(command *kong.Context, std *streams) error {
	script, err := template.New(c.Shell+".tmpl").Funcs(template.FuncMap{
		"flags":  flagsOf,
		"words":  func(v *kong.Value) string { return strings.ReplaceAll(v.Enum, ",", " ") },
		"isPath": func(f *kong.Flag) bool { return f.PlaceHolder == "FILE" || f.PlaceHolder == "DIR" },
		// These two escape text that is between single quotes.
		"zsh":  strings.NewReplacer(`'`, `'\''`, `\`, `\\`, `[`, `\[`, `]`, `\]`, `:`, `\:`).Replace,
		"fish": strings.NewReplacer(`'`, `\'`, `\`, `\\`).Replace,
	}).ParseFS(completionTemplates, "completion/"+c.Shell+".tmpl")
	if err != nil {
		return err
	}
	return script.Execute(std.out, command.Model.Children)
}

// flagsOf includes those of a command's subcommands.
func flagsOf(n *kong.Node) []*kong.Flag {
	flags := slices.Concat(n.AllFlags(true)...)
	for _, child := range n.Children {
		for _, flag := range child.Flags {
			if !slices.ContainsFunc(flags, func(f *kong.Flag) bool { return f.Name == flag.Name }) {
				flags = append(flags, flag)
			}
		}
	}
	return flags
}

package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"millrace/checkpoint"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Test connections, rights, server settings and rules, and list every problem",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			p, err := load(args[0], a.logger(a.stderr))
			if err != nil {
				return err
			}
			report := p.Check(command.Context())
			report.Problems = append(report.Problems, report.Doubts...)
			result := checkResult{OK: len(report.Problems) == 0, Tables: []string{}, Notes: append([]string{}, report.Notes...), Problems: []string{}}
			for _, table := range report.Tables {
				result.Tables = append(result.Tables, table.Table.String())
			}
			for _, problem := range report.Problems {
				result.Problems = append(result.Problems, problem.Error())
			}
			return errors.Join(append(report.Problems, a.printCheck(p.Name, result))...)
		},
	}
}

type checkResult struct {
	OK       bool     `json:"ok"`
	Tables   []string `json:"tables"`
	Notes    []string `json:"notes"`
	Problems []string `json:"problems"`
}

func (a *app) printCheck(name string, result checkResult) error {
	text := ""
	for _, note := range result.Notes {
		text += "note: " + note + "\n"
	}
	if result.OK {
		text += fmt.Sprintf("ok: %s is ready to write %s\n", name, count(len(result.Tables), "table"))
	}
	return a.print(text, checkpoint.Encode(result))
}

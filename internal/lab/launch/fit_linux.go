package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/sandboxrig"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/netsim/sandbox"
)

// fittingFile is the pipe on which the sandbox answers, among the files that it is handed.
const fittingFile = 0

// fitting is that answer.
type fitting struct {
	Setup rig.Setup
	// Refusal says why the rules cannot be tested, if they cannot.
	Refusal string
}

// FitToRules tries the job's own firewall rules in a sandbox that has no way out, and completes the job so that they fit.
// The error is a RulesError if the cause lies in the rules.
func FitToRules(ctx context.Context, job run.Job) (run.Job, error) {
	orderReader, orderWriter, orderErr := os.Pipe()
	answerReader, answerWriter, answerErr := os.Pipe()
	noFolder, folderErr := os.Open(os.DevNull)
	defer closeAll(orderReader, orderWriter, answerReader, answerWriter, noFolder)
	if err := errors.Join(orderErr, answerErr, folderErr); err != nil {
		return job, err
	}
	var answer fitting
	decoded := make(chan error, 1)
	go func() { decoded <- json.NewDecoder(answerReader).Decode(&answer) }()
	_, err := sandbox.RunWith([]string{"lab", "inside"}, orderReader, []*os.File{noFolder, answerWriter}, func(int) error {
		go sendOrder(ctx, order{Job: job, OnlyFit: true}, orderWriter)
		return nil
	})
	closeAll(answerWriter)
	if err := errors.Join(err, <-decoded, ctx.Err()); err != nil {
		return job, fmt.Errorf("try the rules in a sandbox: %w", err)
	}
	if answer.Refusal != "" {
		return job, RulesError(answer.Refusal)
	}
	job.Setup = answer.Setup
	return job, nil
}

func answerWithFitting(ctx context.Context, setup rig.Setup) error {
	pipe := sandbox.Handed(fittingFile) // It is taken first, so that no script inherits it.
	fitted, err := sandboxrig.FitToRules(ctx, setup)
	answer := fitting{Setup: fitted}
	if err != nil {
		answer.Refusal = err.Error()
	}
	return json.NewEncoder(pipe).Encode(answer)
}

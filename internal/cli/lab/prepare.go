package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/lab/launch/dialogue"
	"dyetrace/internal/lab/launch/preflight"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/run"
)

var unfitForFolderName = regexp.MustCompile(`[^\pL\pN_-]+`)

// chooseFolder returns the folder for the bundle, which must be new or empty.
func (f *runFlags) chooseFolder(job run.Job) (string, error) {
	dir := f.out.String()
	if dir == "" {
		client := unfitForFolderName.ReplaceAllString(job.Client, "-")
		dir = fmt.Sprintf("lab-%s-%s", client, time.Now().Format("20060102-150405"))
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return "", f.out.Invalid(fmt.Errorf("%s is not empty", dir), "name a new folder, so that no earlier evidence is lost")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", f.out.Invalid(err, "name a new or empty folder")
	}
	return dir, nil
}

func (f *runFlags) makeFolder(dir string, job run.Job) error {
	err := os.MkdirAll(dir, 0o755)
	if err == nil && job.Server != nil {
		err = makePrivate(dir)
	}
	if err != nil {
		return f.out.Invalid(err, "name a folder that is yours, and that you may write in")
	}
	return nil
}

// prepareRealRun finds the server and asks the operator's questions. It changes nothing on the machine.
func (f *runFlags) prepareRealRun(ctx context.Context, job *run.Job, console *operator.Console, remarks io.Writer) error {
	if len(job.Ports) > 0 {
		if err := preflight.CheckPorts(ctx, job.Ports); err != nil {
			return f.rig.lan.Invalid(err, preflight.PortHint)
		}
	}
	if err := f.findServer(ctx, job, remarks); err != nil {
		return err
	}
	warnOfSkippedHooks(*job, remarks)

	err := f.askOperator(ctx, job, console)
	if ctx.Err() != nil || errors.Is(err, dialogue.ErrDeclined) {
		return exit.Unknown
	}
	if errors.Is(err, operator.ErrGone) {
		return exit.Usage(err, "run it in a terminal; --yes and the flags that declare the app answer the first questions. Nothing was changed")
	}
	return err
}

func (f *runFlags) findServer(ctx context.Context, job *run.Job, remarks io.Writer) error {
	server, err := preflight.FindServer(ctx, *job.Server)
	if err == nil {
		job.Server = &server
		return nil
	}
	absent, isAbsent := errors.AsType[*preflight.AbsentServer](err)
	if !isAbsent {
		return f.rig.server.Invalid(err, preflight.ServerHint)
	}
	if absent.Cause != nil {
		output.Warn(remarks, absent.Cause.Error())
	}
	if job.Capabilities().NeedsServer {
		return exit.CouldNot(fmt.Errorf("%w, and this rig's probe page comes from it", absent),
			"pass --server; 'dyetrace lab import' alone can still prove a leak from a capture")
	}
	output.Warn(remarks, absent.Reason+", so this run can prove a leak and cannot give a pass.")
	job.Server = new(endpoint.Absent(absent.Reason))
	return nil
}

// warnOfSkippedHooks names the keys of the commands in a provider's file. The commands themselves may hold tokens.
func warnOfSkippedHooks(job run.Job, remarks io.Writer) {
	file := job.File()
	if file == nil || len(file.Hooks) == 0 || job.RunHooks {
		return
	}
	const warning = "%s has commands that are not run (%s), so no kill-switch scenario and no leak gets a verdict. " +
		"Read them there, and pass --run-hooks if you trust them."
	output.Warn(remarks, fmt.Sprintf(warning, file.Name, strings.Join(file.HookKeys(), ", ")))
}

func (f *runFlags) askOperator(ctx context.Context, job *run.Job, console *operator.Console) error {
	if job.Capabilities().TestsThisMachine {
		dialogue.AnnounceDisruption(*job, console)
		if !f.yes.On() {
			if err := dialogue.AskConsent(ctx, console); err != nil {
				return err
			}
		}
	}
	if job.Manual() {
		return dialogue.Interview(ctx, job, console)
	}
	return nil
}

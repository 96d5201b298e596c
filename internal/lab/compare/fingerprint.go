package compare

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/run"
)

// Entry is an input together with the run that tests it.
type Entry struct {
	Name string
	Job  run.Job
	// Fingerprint changes with anything in the job that could change its result.
	Fingerprint string
}

// NewEntry takes a job whose server has been named, and not yet asked anything.
func NewEntry(name string, job run.Job) (Entry, error) {
	fingerprint, err := fingerprintOf(job)
	return Entry{Name: name, Job: job, Fingerprint: fingerprint}, err
}

// fingerprintOf hashes the whole job, so that a new setting counts without a change here. It leaves out the lab key and the
// login, which change no result and could be guessed from a hash.
func fingerprintOf(job run.Job) (string, error) {
	job.Tool = ""
	if job.Server != nil {
		job.Server = &endpoint.Server{Origin: job.Server.Origin}
	}
	if job.OpenVPN != nil {
		withoutLogin := *job.OpenVPN
		withoutLogin.Login = ""
		job.OpenVPN = &withoutLogin
	}
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(job); err != nil {
		return "", err
	}
	scenarios, err := job.Selected()
	if err != nil {
		return "", err
	}
	for _, s := range scenarios {
		_, _ = fmt.Fprintln(hash, s.ID, s.Version())
	}
	if job.Driver != nil {
		for _, path := range companions(job.Driver) {
			if err := copyFile(hash, path); err != nil {
				return "", err
			}
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func copyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, file)
	_ = file.Close()
	return err
}

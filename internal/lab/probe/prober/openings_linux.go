package prober

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"time"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/netsim/process"
)

// runOpenings sends each packet once a round. It finishes the first round however soon it is stopped.
func runOpenings(ctx context.Context, job Job, log *csv.Writer, begin func()) error {
	var packets []firewall.Packet
	content, err := os.ReadFile(job.Openings)
	if err := errors.Join(err, json.Unmarshal(content, &packets)); err != nil {
		return err
	}
	stream := job.OpeningStream
	var sender firewall.Sender
	if stream.IsBound() {
		sender.Device = job.Uplink
	}
	defer func() { _ = sender.Close() }()
	if err := sender.Prepare(packets); err != nil {
		return err
	}
	runtime.LockOSThread()
	process.RaisePriority()
	begin()
	pause := bundle.OpeningsRound(len(packets)) / time.Duration(len(packets))
	next := time.Now()
	for round := 0; round == 0 || ctx.Err() == nil; round++ {
		for i, packet := range packets {
			id := dye.ID{Stream: stream, Number: job.First + round*bundle.MaxOpenings + i}
			probe := bundle.Probe{Time: time.Now(), Control: job.Control, ID: id}
			probe.Result = resultOf(sender.Send(packet, []byte(id.Label(job.Token))))
			_ = log.Write(probe.Fields()) // Run reports it
			if ctx.Err() != nil && round > 0 {
				break
			}
			next = next.Add(pause)
			if time.Since(next) > beat { // After a stall it goes on from the present.
				next = time.Now()
			}
			process.PreciseSleep(max(0, time.Until(next)))
		}
	}
	return nil
}

package doctor

import (
	"context"
	"strings"

	"dyetrace/internal/server/cluster"
)

const storeCheck check = "store"

func (e *exam) store(ctx context.Context) (findings []Finding) {
	if e.Store == nil {
		return nil
	}
	state, err := cluster.Inspect(ctx, *e.Store, e.StoreName())
	if err != nil {
		return []Finding{storeCheck.found(Fail, "%s cannot be used: %v.", e.Store, strings.TrimSuffix(err.Error(), ".")).
			fix("Check that it runs, and the address, password and database in --store. " +
				"The scheme ends in s only if the store speaks TLS; for a private authority, pass --store-root.")}
	}
	const noDisk = `Set save "" and appendonly no in its configuration, restart it, and delete its dump.rdb and append-only files.`
	add := func(f Finding) { findings = append(findings, f) }
	info := state.Info
	if state.Save != nil && *state.Save != "" {
		add(storeCheck.found(Fail, "%s writes snapshots (RDB) to disk, with visitors' addresses in them.", e.Store).fix(noDisk))
	}
	if info["aof_enabled"] == "1" {
		add(storeCheck.found(Fail, "%s writes an append-only file (AOF) to disk, with visitors' addresses in it.", e.Store).fix(noDisk))
	}
	if state.Save == nil || info["aof_enabled"] == "" {
		add(storeCheck.found(Warning, "%s does not tell whether it writes to disk.", e.Store).
			fix("Allow this user INFO and CONFIG GET, or make sure by other means that snapshots, backups and the append-only file are off."))
	}
	if replicas := info["connected_slaves"]; replicas != "" && replicas != "0" {
		add(
			storeCheck.found(Warning, "%s has replicas, which may write to disk, and which after a failover may lack what was seen last.", e.Store).
				fix("Use a store without replicas. It holds nothing that is worth keeping."),
		)
	}
	switch {
	case info["role"] == "slave" || info["cluster_enabled"] == "1":
		add(storeCheck.found(Fail, "%s is a replica, or part of a cluster.", e.Store).fix("Point --store at a single primary."))
	case state.Scripts != nil:
		add(
			storeCheck.found(Fail, "%s cannot %v.", e.Store, state.Scripts).fix("Allow this user scripts, and the keys that begin with dyetrace:."))
	}
	if info["maxmemory"] == "0" {
		add(storeCheck.found(Warning, "%s has no cap on its memory, so a flood of visits could fill its machine.", e.Store).
			fix("Set maxmemory 256mb and maxmemory-policy volatile-ttl, which lets the oldest visits go first."))
	}
	if len(findings) == 0 {
		add(storeCheck.found(OK, "%s answers, and writes nothing to disk.", e.Store))
	}
	return findings
}

package cluster

import "github.com/valkey-io/valkey-go"

// The keys, after the prefix:
//
//	secret           what tokens are sealed with
//	nodes            for each node, "TIME NOTICE" of its last beat; under "dropped", when one last ran out of room
//	proofs           the addresses that were proven in the last two seconds, by time
//	visit:HANDLE     under "start" a time, and otherwise pieces
//	limit:NAME:N     when a bucket will be full again
//	judge:HANDLE     the request that a proxy carried
//
// Times are the store's own, in milliseconds, so the nodes' clocks need not agree closely.
const withClock = `
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local stamp = string.format('%.0f', now)
`

var (
	// KEYS: nodes, secret, proofs. ARGV: name, notice, secret on offer, whether it dropped a part, lifetime, silentAfter,
	// new proofs, proofsKept, maxProofs.
	// It returns the secret, the recent proofs, and then the notices of the other live nodes.
	beatScript = valkey.NewLuaScript(withClock + `
redis.call('HSET', KEYS[1], ARGV[1], stamp .. ' ' .. ARGV[2])
if ARGV[4] == 'true' then redis.call('HSET', KEYS[1], 'dropped', stamp .. ' ') end
redis.call('SET', KEYS[2], ARGV[3], 'NX')
redis.call('PEXPIRE', KEYS[1], ARGV[5])
redis.call('PEXPIRE', KEYS[2], ARGV[5])
for address in string.gmatch(ARGV[7], '%S+') do redis.call('ZADD', KEYS[3], stamp, address) end
if ARGV[7] ~= '' then
	redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', string.format('%.0f', now - ARGV[8]))
	redis.call('PEXPIRE', KEYS[3], ARGV[8])
end
local proofs = table.concat(redis.call('ZRANGE', KEYS[3], -ARGV[9], -1), ' ')
local answer, nodes = {redis.call('GET', KEYS[2]), proofs}, redis.call('HGETALL', KEYS[1])
for i = 1, #nodes, 2 do
	local at, notice = string.match(nodes[i + 1], '^(%d+) (.*)$')
	if now - at > 2 * ARGV[5] then
		redis.call('HDEL', KEYS[1], nodes[i])
	elseif now - at <= tonumber(ARGV[6]) and nodes[i] ~= ARGV[1] and nodes[i] ~= 'dropped' then
		answer[#answer + 1] = notice
	end
end
return answer`)

	// KEYS: nodes. ARGV: name.
	leaveScript = valkey.NewLuaScript(`redis.call('HDEL', KEYS[1], ARGV[1]) return {}`)

	// KEYS: visit. ARGV: the opening piece, whose name sorts first; lifetime.
	startScript = valkey.NewLuaScript(withClock + `
redis.call('HSET', KEYS[1], 'start', stamp, '0', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {}`)

	// KEYS: visits. ARGV: maxPieces, the overflow piece, then for each visit a count and so many
	// names and pieces. It makes no key, so a visit that was lost does not return in part.
	writeScript = valkey.NewLuaScript(`
local at = 3
for _, key in ipairs(KEYS) do
	local held, last = redis.call('HLEN', key), at + 2 * ARGV[at]
	for i = at + 1, held > 0 and last or 0, 2 do
		if held < tonumber(ARGV[1]) or redis.call('HEXISTS', key, ARGV[i]) == 1 then
			held = held + redis.call('HSET', key, ARGV[i], ARGV[i + 1])
		else
			redis.call('HSET', key, 'overflow', ARGV[2])
		end
	end
	at = last + 1
end
return {}`)

	// KEYS: visit, nodes. ARGV: silentAfter, missedFor.
	// It returns the visit's names and pieces, then whether it was interrupted; or nothing.
	readScript = valkey.NewLuaScript(withClock + `
local start = tonumber(redis.call('HGET', KEYS[1], 'start'))
if not start then return {} end
local nodes = redis.call('HGETALL', KEYS[2])
local interrupted = #nodes == 0
for i = 1, #nodes, 2 do
	local at = tonumber(string.match(nodes[i + 1], '^%d+'))
	if nodes[i] == 'dropped' then
		interrupted = interrupted or start <= at
	elseif now - at > tonumber(ARGV[1]) then
		interrupted = interrupted or start < at + ARGV[2]
	end
end
local answer = redis.call('HGETALL', KEYS[1])
answer[#answer + 1] = tostring(interrupted)
return answer`)

	// KEYS: bucket. ARGV: the cost of one request, the burst. It returns the wait, or nothing.
	limitScript = valkey.NewLuaScript(withClock + `
local due = math.max(tonumber(redis.call('GET', KEYS[1])) or 0, now) + ARGV[1]
local wait = due - now - ARGV[1] * ARGV[2]
if wait > 0 then return {string.format('%.0f', wait)} end
redis.call('SET', KEYS[1], string.format('%.0f', due), 'PX', due - now)
return {}`)

	// KEYS: judge. ARGV: the request, its lifetime. It returns nothing unless the request is the first.
	deliverScript = valkey.NewLuaScript(`return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) and {'first'} or {}`)

	// KEYS: judge. It returns the request, or nothing, and leaves a mark in its place.
	collectScript = valkey.NewLuaScript(`
local request = redis.call('SET', KEYS[1], '', 'XX', 'KEEPTTL', 'GET')
return request and {request} or {}`)
)

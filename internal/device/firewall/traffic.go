package firewall

import "slices"

// field is a property of a packet that a probe can choose.
type field int

const (
	family field = iota // 4 or 6
	protocol
	destination
	destinationPort
	sourcePort
	icmpType
	icmpCode
	dscp
	hopLimit
	user // who owns the socket
	fieldCount
)

// traffic is every packet whose fields each have one of the given values. A nil field may have any value.
type traffic [fieldCount]values

// where returns the traffic that has one of some values in a field. That is none at all if there are no values.
func where(f field, allowed values) []traffic {
	if len(allowed) == 0 {
		return nil
	}
	var t traffic
	t[f] = allowed
	return []traffic{t}
}

func everything() []traffic { return []traffic{{}} }

func (t *traffic) values(f field) values {
	if t[f] == nil {
		return anyValue
	}
	return t[f]
}

func (t *traffic) overlaps(other *traffic) bool {
	for f := range fieldCount {
		if t[f] != nil && other[f] != nil && !t[f].overlaps(other[f]) {
			return false
		}
	}
	return true
}

// both returns the packets that are in two lists of traffic.
func both(left, right []traffic) (common []traffic) {
	for i := range left {
		for j := range right {
			if !left[i].overlaps(&right[j]) {
				continue
			}
			part := left[i]
			for f, allowed := range right[j] {
				if allowed != nil {
					part[f] = part.values(field(f)).intersect(allowed)
				}
			}
			common = append(common, part)
		}
	}
	return common
}

// without returns the packets of a list that are not in another. It stops short once there are more than maxKinds.
func without(all, removed []traffic) []traffic { return cutOut(slices.Clone(all), removed) }

// cutOut is like without, but overwrites its first list.
func cutOut(all, removed []traffic) []traffic {
	for i := range removed {
		var pieces []traffic
		kept := 0
		for j := range all {
			if all[j].overlaps(&removed[i]) {
				pieces = append(pieces, all[j].outside(&removed[i])...)
				continue
			}
			if kept != j {
				all[kept] = all[j]
			}
			kept++
		}
		all = append(all[:kept], pieces...)
		if len(all) > maxKinds {
			break
		}
	}
	return all
}

// outside cuts off, one field after another, the packets that differ from some overlapping traffic in that field.
func (t traffic) outside(other *traffic) (pieces []traffic) {
	for f := range fieldCount {
		if other[f] == nil {
			continue
		}
		piece := t
		piece[f] = t.values(f).intersect(other[f].complement())
		if len(piece[f]) > 0 {
			pieces = append(pieces, piece)
		}
		t[f] = t.values(f).intersect(other[f])
	}
	return pieces
}

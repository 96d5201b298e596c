package firewall

import (
	"slices"
	"strconv"
	"strings"
)

// Senders is whom the rules tell apart from everyone else.
type Senders struct {
	Users, Groups, Marks []uint32
	// Classes are the numbers of version 1 cgroups, and Cgroups the paths of version 2 cgroups.
	Classes []uint32
	Cgroups []string
	// MarksSet are those that the rules give to packets themselves.
	MarksSet []uint32
}

func testsTheSender(unknown string) bool {
	others := []string{"meta mark", "--mark", "meta cgroup", "--cgroup", "socket cgroupv2", "--path"}
	return TestsTheUser(unknown) || slices.Contains(others, unknown)
}

// Senders returns each member of the sets that the rules name, and both ends of their ranges.
func (l Listing) Senders() (found Senders, err error) {
	ruleset, err := l.ruleset()
	if err != nil {
		return found, err
	}
	for _, listed := range ruleset.rules {
		reader := nftReader{ruleset: ruleset, table: listed.table()}
		for _, statement := range listed.statements() {
			found.addStatement(reader, statement)
		}
	}
	for _, saved := range l.Iptables {
		for line := range strings.Lines(saved.Text) {
			found.addSavedRule(savedWord.FindAllString(line, -1))
		}
	}
	return found, nil
}

func (s *Senders) addStatement(reader nftReader, statement any) {
	kind, body := onlyEntry(statement)
	switch kind {
	case "match":
		s.addComparison(member(body, "left"), reader.elements(member(body, "right")))
	case "vmap":
		s.addComparison(member(body, "key"), reader.elements(member(body, "data")))
	case "mangle":
		lookup := member(member(body, "value"), "map")
		s.addComparison(member(lookup, "key"), reader.elements(member(lookup, "data")))
		if strings.HasSuffix(readOperand(member(body, "key")).name, " mark") {
			s.MarksSet = append(s.MarksSet, numbersIn(member(body, "value"))...)
		}
	}
}

func (s *Senders) addComparison(left any, elements []any) {
	for i, part := range operands(left) {
		name := readOperand(part).name
		if !testsTheSender(name) {
			continue
		}
		for _, element := range elements {
			values := operands(keyOf(element))
			if i >= len(values) {
				continue
			}
			if path, isPath := values[i].(string); isPath && name == "socket cgroupv2" {
				s.Cgroups = append(s.Cgroups, path)
			}
			s.add(name, numbersIn(values[i]))
		}
	}
}

// numbersIn returns every number in a piece of JSON.
func numbersIn(value any) (numbers []uint32) {
	switch value := value.(type) {
	case float64:
		return []uint32{uint32(value)}
	case []any:
		for _, part := range value {
			numbers = append(numbers, numbersIn(part)...)
		}
	case map[string]any:
		for _, part := range value {
			numbers = append(numbers, numbersIn(part)...)
		}
	}
	return numbers
}

func (s *Senders) addSavedRule(words []string) {
	for i := 1; i < len(words); i++ {
		option := words[i-1]
		if option == "--path" {
			s.Cgroups = append(s.Cgroups, strings.Trim(words[i], `"`))
			continue
		}
		if !strings.HasPrefix(option, "--") {
			continue
		}
		value, _, _ := strings.Cut(words[i], "/") // A mask may follow.
		for end := range strings.SplitSeq(value, "-") {
			number, err := strconv.ParseUint(end, 0, 32)
			if err == nil {
				s.add(option, []uint32{uint32(number)})
			}
		}
	}
}

func (s *Senders) add(test string, numbers []uint32) {
	switch test {
	case "meta skuid", "--uid-owner":
		s.Users = append(s.Users, numbers...)
	case "meta skgid", "--gid-owner":
		s.Groups = append(s.Groups, numbers...)
	case "meta mark", "--mark":
		s.Marks = append(s.Marks, numbers...)
	case "meta cgroup", "--cgroup":
		s.Classes = append(s.Classes, numbers...)
	case "--set-xmark", "--set-mark":
		s.MarksSet = append(s.MarksSet, numbers...)
	}
}

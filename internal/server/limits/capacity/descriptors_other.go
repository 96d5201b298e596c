//go:build !unix

package capacity

// descriptorLimit has nothing to read, since Windows sets no such limit.
func descriptorLimit() int { return mostDescriptors }

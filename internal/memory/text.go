package memory

// copies is how often a piece of the replicated state is in memory while a checkpoint is made.
const copies = 4

// OfText returns the memory of text in the replicated state. A checkpoint has it as
// JSON, in which some characters take six bytes.
func OfText(texts ...string) (size int) {
	for _, text := range texts {
		size += len(text)
		for _, r := range text {
			switch {
			case r == '"', r == '\\':
				size++
			case r < ' ', r == '<', r == '>', r == '&', r == '\u2028', r == '\u2029', r == '\uFFFD':
				size += 5
			}
		}
	}
	return copies * size
}

package message

import "strings"

// PropertiesBuilder puts many properties together without a copy for each. The zero value is empty.
type PropertiesBuilder struct{ text strings.Builder }

// Add appends a property. Name and value must be PropertyText.
func (b *PropertiesBuilder) Add(name, value string) {
	const usualSize = 192
	if b.text.Cap() == 0 {
		b.text.Grow(usualSize)
	}
	b.text.WriteString(name)
	b.text.WriteString(nameEnd)
	b.text.WriteString(value)
	b.text.WriteString(valueEnd)
}

// Properties returns those that have been added.
func (b *PropertiesBuilder) Properties() Properties { return Properties(b.text.String()) }

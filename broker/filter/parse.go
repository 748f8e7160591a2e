package filter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/keelmq/keelmq/message"
)

// parser compiles by recursive descent, with a method for each level of binding.
// After its first error it sees only the end, so every method returns soon.
type parser struct {
	source string
	token  token
	depth  int
	err    error
}

// form is as much of a term's type as is known without a message.
type form uint8

const (
	literalForm form = iota
	propertyForm
	conditionForm
	negatedForm
)

// term is a compiled part of an expression.
type term struct {
	eval    evaluator
	form    form
	literal value
	at      int
}

func compileSQL(source string) (Filter, error) {
	p := &parser{source: source}
	p.advance()
	whole := p.or()
	p.expect(endToken)
	eval := p.condition(whole)
	if p.err != nil {
		return Filter{}, p.err
	}
	return Filter{Match: func(properties message.Properties) bool { return eval(properties).is(true) }}, nil
}

func (p *parser) fail(at int, format string, args ...any) {
	if p.err == nil {
		before := p.source[:at]
		line, column := 1+strings.Count(before, "\n"), 1+utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
		p.err = fmt.Errorf("SQL92 error at line %d, column %d: %s", line, column, fmt.Sprintf(format, args...))
	}
	p.token = token{kind: endToken, at: len(p.source)}
}

func quote(text string) string { return fmt.Sprintf("%.40q", text) }

func (p *parser) unexpected(wanted string) {
	found := string(endToken)
	if p.token.kind != endToken {
		found = quote(p.token.text)
	}
	p.fail(p.token.at, "expected %s, found %s", wanted, found)
}

func (p *parser) accept(kind tokenKind) bool {
	found := p.token.kind == kind
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(kind tokenKind) token {
	if p.token.kind != kind {
		p.unexpected(string(kind))
	}
	return p.advance()
}

// nest counts a level. The caller restores p.depth.
func (p *parser) nest() {
	if p.depth++; p.depth > MaxDepth {
		p.fail(p.token.at, "the expression is nested more than %d deep", MaxDepth)
	}
}

func (p *parser) restore(depth int) { p.depth = depth }

func (p *parser) or() term  { return p.list("OR", p.and) }
func (p *parser) and() term { return p.list("AND", p.equality) }

func (p *parser) list(joiner tokenKind, item func() term) term {
	first := item()
	if p.token.kind != joiner {
		return first
	}
	items := []evaluator{p.condition(first)}
	for p.accept(joiner) {
		items = append(items, p.condition(item()))
	}
	return first.becomes(junction(items, joiner == "OR"))
}

func (t term) becomes(eval evaluator) term { return term{eval: eval, form: conditionForm, at: t.at} }

func (p *parser) condition(t term) evaluator {
	if t.form == propertyForm {
		// Properties are text, so a name alone is never true.
		return textTest(t.eval, value{}, func(string) bool { return false })
	}
	if t.form == negatedForm || t.form == literalForm && t.literal.kind != boolean && t.literal.kind != null {
		p.fail(t.at, "expected a condition, found a value")
	}
	return t.eval
}

func (p *parser) equality() term {
	defer p.restore(p.depth)
	left := p.comparison()
	for slices.Contains([]tokenKind{"=", "<>", "IS"}, p.token.kind) {
		p.nest()
		if operator := p.advance().kind; operator == "IS" {
			negated := p.accept("NOT")
			p.expect("NULL")
			left = left.becomes(notIf(negated, isNull(left.eval)))
		} else {
			left = left.becomes(notIf(operator == "<>", equal(p.equatable(left), p.equatable(p.comparison()))))
		}
	}
	return left
}

func (p *parser) equatable(t term) evaluator {
	if t.form == literalForm && t.literal.kind == null {
		p.fail(t.at, "write IS NULL or IS NOT NULL to test for NULL")
	}
	return t.eval
}

var (
	// orderings gives the lowest and highest result of a comparison that each accepts.
	orderings = map[tokenKind][2]int{"<": {-1, -1}, "<=": {-1, 0}, ">": {1, 1}, ">=": {0, 1}}
	searches  = map[tokenKind]func(text, part string) bool{
		"CONTAINS": strings.Contains, "STARTSWITH": strings.HasPrefix, "ENDSWITH": strings.HasSuffix,
	}
)

func (p *parser) comparison() term {
	defer p.restore(p.depth)
	for left := p.unary(); ; p.nest() {
		negated := p.accept("NOT")
		accepted, isOrdering := orderings[p.token.kind]
		switch search := searches[p.token.kind]; {
		case isOrdering && !negated:
			p.advance()
			left = left.becomes(ordered(p.orderable(left), p.orderable(p.unary()), accepted))
		case search != nil:
			p.advance()
			part := p.text()
			// As in RocketMQ, a missing property or an empty part fails the NOT form too.
			left = left.becomes(textTest(left.eval, truth(false), func(s string) bool { return part != "" && search(s, part) != negated }))
		case p.accept("BETWEEN"):
			left = left.becomes(notIf(negated, p.between(left, negated)))
		case p.accept("IN"):
			left = left.becomes(notIf(negated, p.in(left)))
		default:
			if negated {
				p.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
			}
			return left
		}
	}
}

func (p *parser) orderable(t term) evaluator {
	if t.form == conditionForm || t.form == literalForm && !t.literal.isNumber() {
		p.fail(t.at, "only numbers and properties can be put in order")
	}
	return t.eval
}

func (p *parser) between(subject term, negated bool) evaluator {
	low := p.unary()
	p.expect("AND")
	high := p.unary()
	eval := between(p.orderable(subject), p.orderable(low), p.orderable(high))
	if low.form == literalForm && high.form == literalForm && !negated && order(low.literal, high.literal, orderings[">"]).is(true) {
		p.fail(low.at, "the lower bound is above the upper one")
	}
	return eval
}

func (p *parser) in(subject term) evaluator {
	if subject.form != propertyForm {
		p.fail(subject.at, "IN needs a property's name on its left")
	}
	p.expect("(")
	set := map[string]bool{p.text(): true}
	for p.accept(",") {
		set[p.text()] = true
	}
	p.expect(")")
	return textTest(subject.eval, value{}, func(s string) bool { return set[s] })
}

func (p *parser) text() string {
	quoted := p.expect(stringToken).text
	return strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(quoted, "'"), "'"), "''", "'")
}

func (p *parser) unary() term {
	operator := p.token
	if !slices.Contains([]tokenKind{"+", "-", "NOT", "("}, operator.kind) {
		return p.primary()
	}
	defer p.restore(p.depth)
	p.nest()
	p.advance()
	var t term
	if operator.kind == "(" {
		t = p.or()
		p.expect(")")
	} else {
		t = p.unary()
	}
	switch t.at = operator.at; {
	case operator.kind == "NOT":
		return t.becomes(notIf(true, p.condition(t)))
	case operator.kind != "-":
		return t
	case t.form == literalForm && t.literal.isNumber():
		return literal(t.literal.negated(), t.at)
	}
	return term{eval: func(properties message.Properties) value { return t.eval(properties).negated() }, form: negatedForm, at: t.at}
}

func literal(v value, at int) term {
	return term{eval: func(message.Properties) value { return v }, literal: v, at: at}
}

func (p *parser) primary() term {
	at := p.token.at
	switch p.token.kind {
	case nameToken:
		return term{eval: property(p.advance().text), form: propertyForm, at: at}
	case stringToken:
		return literal(value{kind: text, text: p.text()}, at)
	case numberToken:
		return literal(p.number(), at)
	case "TRUE", "FALSE":
		return literal(truth(p.advance().kind == "TRUE"), at)
	}
	if !p.accept("NULL") {
		p.unexpected("a name, a value or (")
	}
	return literal(value{}, at)
}

func (p *parser) number() (v value) {
	var err error
	t := p.advance()
	if strings.ContainsAny(t.text, ".eE") {
		v.kind = decimal
		v.decimal, err = strconv.ParseFloat(t.text, 64)
	} else {
		v.kind = integer
		v.integer, err = strconv.ParseInt(strings.TrimRight(t.text, "lL"), 10, 64)
	}
	if err != nil {
		p.fail(t.at, "the number %s is out of range", quote(t.text))
	}
	return v
}

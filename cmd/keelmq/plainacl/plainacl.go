// Package plainacl reads the accounts in a RocketMQ plain_acl.yml.
//
// Invariants:
//   - No account gets a right to a topic or a group that RocketMQ would refuse it.
//     What keelmq cannot honour is a note if that leaves less access, and an error
//     if it would leave more.
//   - No note or error quotes a secret.
package plainacl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/message"
)

// MaxSize bounds a file, and what its aliases may expand to.
const MaxSize = 4 << 20

// File is what keelmq takes from a plain_acl.yml.
type File struct {
	Accounts []acl.Account
	// Notes say what in it is not honoured.
	Notes []string
}

type reader struct {
	File
	faults []error
	// budget is how many more nodes may be looked at.
	budget int
}

// Read parses a file. Each line of its error names a line of the file and the cause.
func Read(src io.Reader) (File, error) {
	data, err := io.ReadAll(io.LimitReader(src, MaxSize+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > MaxSize {
		return File{}, fmt.Errorf("it has more than %d bytes", MaxSize)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return File{}, err
	}
	if before, _, found := bytes.Cut(data, []byte("\uFFFD")); found {
		return File{}, fmt.Errorf("line %d: it is not UTF-8: save the file as that", 1+bytes.Count(before, []byte("\n")))
	}
	r := &reader{budget: MaxSize / 8}
	for documents := yaml.NewDecoder(bytes.NewReader(data)); len(r.faults) == 0; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return File{}, syntaxError(err)
		}
		if root := document.Content[0]; r.Accounts != nil && !isNull(root) {
			r.fault(root, "a second document starts here, and RocketMQ reads only one")
		} else {
			r.root(root)
		}
	}
	if len(r.faults) == 0 && len(r.Accounts) == 0 {
		return File{}, errors.New("it has no accounts")
	}
	if err := errors.Join(r.faults...); err != nil {
		return File{}, err
	}
	return r.File, nil
}

func syntaxError(err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(text, "unknown anchor") { // the library quotes it, and it may be a secret
		return errors.New("a value starts with * and is no alias: put it in quotes")
	}
	if !strings.HasPrefix(text, "line ") && !strings.Contains(text, "control characters") {
		text = "line 1: " + text // the library leaves that one out
	}
	return fmt.Errorf("it is not valid YAML: %s", text)
}

const maxFaults = 20

func (r *reader) fault(at *yaml.Node, format string, args ...any) {
	if len(r.faults) < maxFaults {
		r.faults = append(r.faults, fmt.Errorf("line %d: %s", at.Line, fmt.Sprintf(format, args...)))
	}
}

func (r *reader) check(at *yaml.Node, err error) {
	if coded, ok := errors.AsType[*message.Error](err); ok {
		r.fault(at, "%s", coded.Reason)
	}
}

func (r *reader) note(at *yaml.Node, format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf("line %d: %s", at.Line, fmt.Sprintf(format, args...)))
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// as follows an alias, and returns nil for an empty value or one of another kind.
func (r *reader) as(n *yaml.Node, kind yaml.Kind, wanted string) *yaml.Node {
	at := n
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch r.budget -= len(n.Content) + len(n.Value)/8; {
	case r.budget < 0:
		r.fault(at, "its aliases make the file too large")
	case isNull(n):
	case n.Kind != kind:
		r.fault(at, "expected %s", wanted)
	default:
		return n
	}
	return nil
}

func (r *reader) list(n *yaml.Node) []*yaml.Node {
	if n = r.as(n, yaml.SequenceNode, `a list, with "- " before each item`); n == nil {
		return nil
	}
	return n.Content
}

func (r *reader) text(n *yaml.Node) string {
	if n = r.as(n, yaml.ScalarNode, "one value"); n == nil {
		return ""
	}
	return n.Value
}

// fields visits a mapping's entries. visit reports whether it knows the key.
func (r *reader) fields(n *yaml.Node, known string, visit func(name string, key, value *yaml.Node) bool) {
	if n = r.as(n, yaml.MappingNode, `lines of the form "key: value", with a space after the colon`); n == nil {
		return
	}
	seen := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		name := r.text(key)
		if seen[name] {
			r.fault(key, "this key is given twice")
		} else if !visit(name, key, n.Content[i+1]) {
			r.fault(key, "this key is not one of %s", known) // unquoted: it may be a misplaced secret
		}
		seen[name] = true
	}
}

func (r *reader) root(n *yaml.Node) {
	r.fields(n, "accounts, globalWhiteRemoteAddresses and dataVersion", func(name string, key, value *yaml.Node) bool {
		switch name {
		case "accounts":
			lines := map[string]int{}
			for _, item := range r.list(value) {
				a := r.account(item)
				if first, twice := lines[a.AccessKey]; twice {
					r.fault(item, "account %q is on line %d too", a.AccessKey, first)
				}
				r.Accounts, lines[a.AccessKey] = append(r.Accounts, a), item.Line
			}
		case "globalWhiteRemoteAddresses":
			if len(r.list(value)) > 0 {
				r.note(key, "globalWhiteRemoteAddresses is not honoured: clients and brokers at those addresses must sign like any other")
			}
		default:
			return name == "dataVersion"
		}
		return true
	})
}

const accountKeys = "accessKey, secretKey, whiteRemoteAddress, admin, defaultTopicPerm, defaultGroupPerm, topicPerms and groupPerms"

func (r *reader) account(n *yaml.Node) acl.Account {
	a := acl.Account{Role: acl.User, Topics: acl.Rights{}, Groups: acl.Rights{}}
	var listed *yaml.Node
	before := len(r.faults)
	r.fields(n, accountKeys, func(name string, key, value *yaml.Node) bool {
		switch name {
		case "accessKey":
			a.AccessKey = r.credential(name, value)
		case "secretKey":
			a.SecretKey = acl.Secret(r.credential(name, value))
		case "whiteRemoteAddress":
			if r.text(value) != "" {
				r.note(key, "whiteRemoteAddress is not honoured: this account needs its secret key, and has only its own rights, at every address")
			}
		case "admin":
			if r.truth(value) {
				a.Role = acl.Admin
			}
		case "defaultTopicPerm":
			setDefault(a.Topics, r.right(value, r.text(value)))
		case "defaultGroupPerm":
			setDefault(a.Groups, ofGroup(r.right(value, r.text(value))))
		case "topicPerms", "groupPerms":
			for _, item := range r.list(value) {
				listed = key
				r.entry(item, &a, name == "groupPerms")
			}
		default:
			return false
		}
		return true
	})
	if a.Role == acl.Admin {
		// RocketMQ looks at an admin's defaults only if it also has such a list.
		if a.Topics, a.Groups = nil, nil; listed != nil {
			r.fault(listed, "RocketMQ holds an admin to this list, but a keelmq admin has every right: remove the list, or admin: true")
		}
	}
	if len(r.faults) == before {
		r.check(n, a.Check())
	}
	return a
}

var (
	decimal = regexp.MustCompile(`^-?[1-9]\d*$`)
	// numberLike is what YAML 1.1, which RocketMQ reads, may take for a number or a date.
	numberLike = regexp.MustCompile(`^[-+]?(0x[\da-fA-F_]+|0b[01_]+|[\d_]*(:[0-5]?\d)*(\.[\d_]*)?([eE][-+]?\d+)?)$|^\d{4}-\d\d?-\d\d?$`)
)

// credential refuses a number that RocketMQ would have written back as other text, such as 01234567.
func (r *reader) credential(name string, n *yaml.Node) string {
	text := r.text(n)
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Style&yaml.TaggedStyle != 0 && n.ShortTag() != "!!str" {
		r.fault(n, "a value that starts with ! must be in quotes")
	} else if text != "" && n.Style == 0 && numberLike.MatchString(text) && !decimal.MatchString(text) {
		r.fault(n, "RocketMQ may read this %s as a number, and so as other text: put it in quotes, as the clients have it", name)
	}
	return text
}

func (r *reader) truth(n *yaml.Node) bool {
	switch strings.ToLower(r.text(n)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off", "":
	default:
		r.fault(n, "admin is true or false")
	}
	return false
}

func (r *reader) right(at *yaml.Node, text string) acl.Right {
	switch right := acl.Right(strings.TrimSpace(text)); right {
	case acl.Pub, acl.Sub, acl.PubSub:
		return right
	case "SUB|PUB":
		return acl.PubSub
	case acl.Deny, "":
	default:
		r.fault(at, "%.40q is not PUB, SUB, PUB|SUB or DENY, and RocketMQ takes it for DENY: write the one that you mean", text)
	}
	return acl.Deny
}

func ofGroup(right acl.Right) acl.Right {
	if right.Covers(acl.Sub) {
		return acl.Sub
	}
	return acl.Deny
}

func setDefault(rights acl.Rights, right acl.Right) {
	if right != acl.Deny {
		rights[acl.Others] = right
	}
}

// entry reads one name=RIGHT.
func (r *reader) entry(n *yaml.Node, a *acl.Account, isGroup bool) {
	name, text, ok := strings.Cut(r.text(n), "=")
	if name = strings.TrimSpace(name); !ok || strings.TrimSpace(text) == "" {
		r.fault(n, "expected name=RIGHT, such as orders=PUB|SUB")
		return
	}
	rights, right, checkName := a.Topics, r.right(n, text), message.CheckTopic
	if group, isRetry := strings.CutPrefix(name, message.RetryTopicPrefix); isRetry && !isGroup {
		name, isGroup = group, true // RocketMQ files a group under its retry topic
	}
	if isGroup {
		rights, right, checkName = a.Groups, ofGroup(right), message.CheckGroup
	}
	switch earlier, twice := rights[name]; {
	case strings.Contains(name, "*"):
		r.fault(n, "RocketMQ has no wildcards here, so this line gives nothing: remove it, or use defaultTopicPerm or defaultGroupPerm")
	case twice && earlier != right:
		r.fault(n, "%.140q already has the right %s", name, earlier)
	default:
		r.check(n, checkName(name))
		rights[name] = right
	}
}

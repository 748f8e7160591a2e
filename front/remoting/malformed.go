package remotingfront

import "cmp"

// rightsFirst returns the error of a malformed request, which reaches no subject. A principal that
// lacks the right to it is told that instead, since no correction of the request would help.
func rightsFirst(denied, malformed error) error { return cmp.Or(denied, malformed) }

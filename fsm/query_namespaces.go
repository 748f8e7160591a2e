package fsm

// The namespaces that own topics and groups are among the name server's key-value settings,
// in these two tables, where mqadmin can change them.
const (
	TopicOwners = "NAMESPACE_OF_TOPIC"
	GroupOwners = "NAMESPACE_OF_GROUP"
)

// OwningNamespace returns the namespace that owns a name in one of those tables, or "",
// and whether the topic or the group exists.
func (r *Replica) OwningNamespace(table, name string) (namespace string, exists bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if table == GroupOwners {
		return r.state.Routes.KV[table][name], r.state.Groups[name] != nil
	}
	return r.state.Routes.KV[table][name], r.state.Topics[name] != nil
}

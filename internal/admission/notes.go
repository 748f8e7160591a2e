package admission

// NoteMemory is the memory of one thing that is kept about a connection, without any long text.
const NoteMemory = 500

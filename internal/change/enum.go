package change

var noLabel byte

// NoLabel is the ENUM value that a lax session stores for a wrong label. It reads as
// "", and only IsNoLabel tells it from a label that is empty.
var NoLabel = Value{data: &noLabel}

// IsNoLabel reports whether v is NoLabel.
func (v Value) IsNoLabel() bool { return v.data == &noLabel }

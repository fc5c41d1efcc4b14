package layout

// HasMounts reports whether only the commands given to Enter see the whole of the inputs.
func (f *Folder) HasMounts() bool { return f.namespace != nil }

package flow

// KeysRemembered counts the entries that the run's stages keep for keys.
func KeysRemembered(p Pipeline) int {
	n := 0
	for _, st := range p.run.steps {
		if s := st.stage; s != nil {
			s.lock()
			n += len(s.broken) + s.queue.lastOfKey.Len()
			s.mu.Unlock()
		}
	}
	return n
}

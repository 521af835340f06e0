package filesink

import (
	"fmt"
	"io/fs"
)

// An Option configures [JSON] or [DeadLetter]. A mistake in one is reported when
// the run starts.
type Option struct{ apply func(*settings) error }

type settings struct{ permissions fs.FileMode }

func newSettings(opts []Option) (settings, error) {
	s := settings{permissions: 0o600}
	for _, opt := range opts {
		if opt.apply != nil {
			if err := opt.apply(&s); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

// Permissions sets those with which a missing file is created, before the umask.
// They must let the owner read and write. The default is 0o600, the owner alone.
func Permissions(mode fs.FileMode) Option {
	return Option{func(s *settings) error {
		if mode != mode.Perm() || mode&0o600 != 0o600 {
			return fmt.Errorf("filesink.Permissions(%O): pass 0o600 to 0o777, such as 0o640", uint32(mode))
		}
		s.permissions = mode
		return nil
	}}
}

package redact

import "testing"

func TestScrub(t *testing.T) {
	s := NewScrubber(map[string]string{
		"sasl.password":           "correct-horse-battery",
		"ssl.key.password":        "ab",
		"sasl.oauthbearer.config": "principal=svc pin=4711",
		"security.protocol":       "sasl_ssl",
		"linger.ms":               "5",
	})
	for text, want := range map[string]string{
		`bad "correct-horse-battery" here`: `bad "[redacted]" here`,
		`cut short: correct-ho`:            `cut short: [redacted]`,
		`stopped at: rse-battery.`:         `stopped at: [redacted].`,
		`about "ab"`:                       `about "[redacted]"`,
		`unknown value 4711`:               `unknown value [redacted]`,
		`sasl_ssl://host after 5 ms`:       `sasl_ssl://host after 5 ms`,
	} {
		if got := s.Scrub(text); got != want {
			t.Errorf("Scrub(%q) = %q, want %q", text, got, want)
		}
	}
}

package plainjson

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"math"
	"net/netip"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"
)

type (
	currency string
	line     struct {
		SKU   string `json:"sku"`
		Count uint8  `json:"count,omitempty"`
	}
	extras struct {
		Tip  float64 `json:"tip,omitzero"`
		Gift line    `json:"gift,omitzero"`
		Tags []int   `json:"tags,omitzero"`
	}
	order struct {
		extras
		ID       int64         `json:"id"`
		Small    int8          `json:"small,omitempty"`
		Big      uint64        `json:",omitempty"`
		Note     string        `json:"a_note"`
		Currency currency      `json:"cur,omitempty"`
		Paid     bool          `json:"paid,omitempty"`
		Price    float64       `json:"price"`
		Rebate   float64       `json:"rebate,omitempty"`
		At       time.Time     `json:"at,omitempty"` //nolint:modernize // It has no effect, here as there.
		Due      *time.Time    `json:"due,omitempty"`
		Within   time.Duration `json:"within"`
		First    *line         `json:"first"`
		Lines    []line        `json:"lines,omitempty"`
		Grid     [][]*int      `json:"grid"`
		Hidden   string        `json:"-"`
		_        func()
	}
)

var (
	usual = []string{
		`{}`, `null`, ` { "id" : -0 , "paid" : true } `, `{"ID":1,"A_NOTE":"x","anote":2,"Hidden":"h","-":1,"ſmall":1}`,
		`{"id":-9223372036854775808,"small":127,"Big":18446744073709551615,"paid":false,"within":5}`,
		`{"a_note":"é \u00e9\n\"\\ \ud83d\ude00 <&> \u2028","cur":"€"}`, `{"price":-0.0,"rebate":-0}`, `{"price":1.5E+300,"rebate":1e-7}`,
		`{"at":"2026-01-02T03:04:05.678Z","due":"2026-01-02T03:04:05+01:00"}`, `{"at":null,"due":null,"id":null,"lines":null}`,
		`{"first":{"sku":"a"},"lines":[{"count":255},null,{}],"grid":[[],null,[1,null]]}`, `{"lines":[]}`,
		`{"tip":-0.0,"gift":{},"tags":[]}`, `{"tip":2,"gift":{"count":1},"tags":null,"extras":1}`,
		`{"x":{"a":[1,"]}\"",{}],"b":null},"y":-1e3 ,"id":1,"z":"}"}`,
	}
	unusual = []string{
		``, `[]`, `{} x`, "{}\x00", `{"id":1,}`, `{"id" 1}`, `{"id":1,"ID":2}`, `{"x":1,"x":2}`, `{"x":{"a":1,"a":2}}`, `{"\u0069d":1}`,
		`{"id":9223372036854775808}`, `{"id":-9223372036854775809}`, `{"id":18446744073709551617}`, `{"id":-}`, `{"id":1e2}`, `{"id":nul}`,
		`{"id":01}`, `{"id":1.0}`, `{"id":+1}`, `{"id":"1"}`, `{"small":128}`, `{"Big":-1}`, `{"price":1e999}`, `{"price":1.}`, `{"price":.5}`,
		`{"paid":truex}`, `{"paid":1}`, `{"a_note":"\ud83d"}`, "{\"a_note\":\"\xff\"}", "{\"a_note\":\"\n\"}", `{"a_note":"\`, `{"a_note":1,"x":"y"}`,
		`{"at":"today"}`, `{"lines":[{},]}`, `{"lines":{}}`, `{"x":}`, `{"x":[}`, `{"x":1 2}`, `{"x":"\`,
	}
)

func TestTheUsualIsTakenAndTheRestIsLeft(t *testing.T) {
	for _, text := range usual {
		var o order
		if !Decode([]byte(text), &o) {
			t.Errorf("%s was not decoded", text)
		} else if _, ok := Encode(o); !ok {
			t.Errorf("%s was not encoded", text)
		}
	}
	for _, text := range unusual {
		if Decode([]byte(text), new(order)) {
			t.Errorf("%q was decoded", text)
		}
	}
}

type (
	tree  struct{ Left, Right *tree }
	shout string
)

func (*shout) MarshalText() ([]byte, error) { return []byte("!"), nil }

func TestTypesWithRulesOfTheirOwnAreLeft(t *testing.T) {
	for _, v := range []any{
		nil, tree{}, shout(""), []shout{}, json.Number("1"), json.RawMessage("1"), netip.Addr{}, []byte{}, [1]int{}, map[string]int{}, float32(1),
		struct{ *line }{}, struct{ currency }{}, struct{ time.Time }{}, struct{ A any }{}, struct{ Id, ID int }{}, struct{ É int }{}, //nolint:revive // The names are to clash.
		struct {
			A int `json:",string"`
		}{},
		struct {
			A time.Time `json:",omitzero"`
		}{},
		struct {
			line
			Count int
		}{},
	} {
		if data, ok := Encode(v); ok {
			t.Errorf("%#v was encoded as %s", v, data)
		}
	}
}

// strict is encoding/json, but for repeated names and text that is not UTF-8.
var strict = jsonv2.JoinOptions(json.DefaultOptionsV1(),
	json.ReportErrorsWithLegacySemantics(false), jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))

func FuzzDecodeAgreesWithEncodingJSON(f *testing.F) {
	for _, text := range append(usual, unusual...) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want order
		if !Decode(data, &got) {
			return
		}
		if err := jsonv2.Unmarshal(data, &want, strict); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %+v\nwant %+v, %v", got, want, err)
		}
		checkEncode(t, &got)
	})
}

func FuzzEncodeAgreesWithEncodingJSON(f *testing.F) {
	for i, number := range []float64{0, math.Copysign(0, -1), 1e-6, 9.9e-7, 1e20, 1e21, math.NaN(), math.Inf(1)} {
		f.Add("text", number, int64(i), 0)
	}
	for _, text := range []string{"", "\x00\b\f\x7f", `"\/`, "<", ">", "&", "\u2028", "é\ufffd", "\xff"} {
		f.Add(text, 1.5, int64(0), 3601)
	}
	f.Add("", 0.0, int64(1<<40), 0)
	f.Add("", 0.0, int64(-1), 24*3600)
	f.Fuzz(func(t *testing.T, text string, number float64, n int64, zone int) {
		o := order{ID: n, Note: text, Price: number, Rebate: number, At: time.Unix(n, n%1e9).In(time.FixedZone("", zone))}
		if _, ok := Encode(o); ok && !utf8.ValidString(text) {
			t.Error("text that is not UTF-8 was encoded")
		}
		checkEncode(t, o)
	})
}

func checkEncode(t *testing.T, v any) {
	t.Helper()
	if got, ok := Encode(v); ok {
		if want, err := json.Marshal(v); err != nil || string(got) != string(want) {
			t.Errorf("got  %s\nwant %s, %v", got, want, err)
		}
	}
}
